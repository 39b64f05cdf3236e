/* A window frozen at one moment, and how it becomes a file. It shares nothing that changes, so any thread writes it. */
#pragma once

#include "format/coverage.h"
#include "order/chunk.h"
#include "store/output.h"
#include "store/writer.h"
#include "tasks/usage.h"

struct reel_snapshot {
	const struct reel_meta *meta; // Borrowed.
	struct reel_writer_options writer;
	struct reel_coverage coverage; // Without losses. Records before its range only add to the state.
	uint64_t max_size;	       // The range starts later if the file would be larger. 0: no limit.
	struct reel_buffer state;      // Task records: the state before any of the chunks.
	struct reel_chunks chunks;     // Each is let go as soon as it is written.
};

struct reel_snapshot_result {
	struct reel_output *output; // Owned; complete, and still to be committed.
	uint64_t bytes, samples;
	struct reel_usage usage;
};

/** `path` says where the file is to lie. In directory form the snapshot stays whole, and can be written again. */
struct reel_error *reel_snapshot_write(struct reel_snapshot *snapshot, const char *path,
				       struct reel_snapshot_result *result);
void reel_snapshot_release(struct reel_snapshot *snapshot);
void reel_snapshot_result_release(struct reel_snapshot_result *result);
