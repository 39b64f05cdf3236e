/* Keeps a window in files that are whole after a SIGKILL at any moment. One thread at a time uses it. */
#pragma once

#include "recorder/window/spool_frame.h"

struct reel_spool_writer;

/** Creates the directory if need be, and locks it. Changes nothing in it. *out is set on failure too. */
struct reel_error *reel_spool_writer_new(const char *directory, uint64_t budget, struct reel_spool_writer **out);
/** Replaces the spool that is there by an empty one. */
struct reel_error *reel_spool_writer_begin(struct reel_spool_writer *writer, const struct reel_meta *meta,
					   struct reel_recorder_id recorder, uint64_t window);

/** All that a window has gained since the last load. */
struct reel_spool_load {
	uint64_t first_number;
	struct reel_chunks chunks; // In memory. On success, those without tasks are replaced by ones in the spool.
	struct reel_range coverage;
	bool is_shortened;
	bool has_state; // The first load has one, and any after a failure or a gap in the numbers.
	struct reel_buffer state;
	uint64_t state_number, state_tail; // The window's oldest chunk, and its tail.
	bool has_edge;
	struct reel_buffer edge; // From reel_sink_context_edge, for `coverage`.
};

/** On failure none of the chunks is stored. */
struct reel_error *reel_spool_writer_add(struct reel_spool_writer *writer, struct reel_spool_load *load);
/** Removes the files that it made, unless they are to be kept. Chunks in them stay readable. */
void reel_spool_writer_free(struct reel_spool_writer *writer, bool keep);
