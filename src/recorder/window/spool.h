/* Recovers the window that a recorder with --spool left behind. docs/spool.md describes the files. */
#pragma once

#include "format/record.h"
#include "recorder/files/retention.h"
#include "store/writer.h"

/** Whether the directory holds a spool. */
bool reel_spool_exists(const char *directory);

struct reel_spool_recovery {
	const char *output;		   // Borrowed.
	struct reel_writer_options writer; // Its observer also hears of damage.
	struct reel_retention *retention;  // Borrowed; gives the file a timestamp. With NULL, it replaces `output`.

	/* Results */
	char *path; // For the caller to free.
	int hold;   // With a retention: from reel_retention_hold, for the caller to close.
	struct reel_range range;
	uint64_t bytes, samples;
};

/** Writes the window as a snapshot, and leaves the spool as it is. Its recorder may still be running. */
struct reel_error *reel_spool_recover(const char *directory, struct reel_spool_recovery *recovery);
/** Removes a spool's files. Fails if a recorder is using them. */
struct reel_error *reel_spool_discard(const char *directory);
