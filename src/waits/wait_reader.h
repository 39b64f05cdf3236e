/* Makes the note about one blocked thread. It reads /proc, memory and binaries, so it runs on a thread of its own. */
#pragma once

#include "recorder/recorder.h"
#include "sched/wait_rules.h"

struct reel_wait_reader;

/** All is borrowed. */
struct reel_wait_reader_options {
	struct reel_recorder *recorder;
	const struct reel_event *event;
	struct reel_wait_rules rules;
	const char *cgroups; // As -G takes them, or NULL.
	bool reads_memory;
};

struct reel_wait_request {
	uint32_t pid, tid, cpu; // The CPU may be REEL_NO_ID.
	uint64_t since;		// When its wait began, as far as the stream tells; or 0.
	struct reel_maps *maps; // Held by the caller.
	bool checks_cgroup;	// It is a recorded task only if it is in one of the cgroups.
	bool is_brief;		// Only the stack and the call are wanted.
	/**
	 * Stands for the call and the two registers. A wait at the same place is passed over, unless this is 0.
	 * Afterwards it is the place of the wait that was read, or 0 if that was a stall.
	 */
	uint64_t place;
};

/** It takes about a tenth of a second for root, to read the kernel's symbols. */
struct reel_error *reel_wait_reader_new(const struct reel_wait_reader_options *options, struct reel_wait_reader **out);
/**
 * Injects a note, if the thread is blocked and stays so while it is read. Gives the CPU time that this took, without
 * that for loading a binary's tables.
 */
uint64_t reel_wait_reader_read(struct reel_wait_reader *reader, struct reel_wait_request *request);
void reel_wait_reader_free(struct reel_wait_reader *reader);
