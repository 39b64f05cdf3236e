/* Walks one block of a source, and notes all that the scan wants of it. */
#pragma once

#include "order/steady_tasks.h"
#include "order/stretch.h"

/** Positions here are those of the part's source. */
struct reel_block {
	uint32_t part;
	bool starts_at_record;
	bool may_grow;		     // More bytes will come, so half a record at the limit is no damage.
	uint64_t start, end;	     // The records that start here are the block's.
	uint64_t limit;		     // The end of its segment.
	struct reel_stretch promise; // If that `is_unseen`, a record that it does not allow is damage.
};

struct reel_flaw {
	uint64_t start, end;
	const char *reason;
};

struct reel_flaws {
	struct reel_flaw *items; // Owned; a vector as in base/vec.h.
	size_t count, capacity;
};

/** Adds it to the input's damage. The positions may have a part's number above them. */
void reel_flaw_note(struct reel_input *input, struct reel_flaw flaw);

/** Asks for the samples of some tasks, as they are met. */
struct reel_sample_taker {
	const uint64_t *ids; // Borrowed; as in struct reel_steady_tasks.
	struct reel_stage stage;
};

/** One thread's findings, and its scratch. Zeroed at first, and reused from block to block. */
struct reel_survey {
	uint64_t first; // Where its first record starts; the block's end if none was found.
	uint64_t next;	// Where the next block's first record starts.
	bool is_lost;	// Unless damage goes on at `next`.
	struct reel_stretches stretches;
	struct reel_batch changes; // Task records, with their bytes in its arena.
	struct reel_deferred deferred;
	REEL_VEC(struct reel_stretch) descriptions;
	struct reel_flaws flaws;
	struct reel_totals totals;
	uint64_t newest_time;
	uint64_t rounds, newest_at_round[2]; // The newest time in this block at its last marker, and at the one before.

	const struct reel_sample_taker *taker; // Borrowed; set by the caller, or NULL.
	struct reel_batch samples;	       // Those in the window that it is still to get.
	struct reel_buffer window;
	struct reel_source_cache cache;
};

struct reel_error *reel_survey_block(struct reel_survey *survey, const struct reel_part *part,
				     const struct reel_block *block, uint32_t stretch_size);
void reel_survey_release(struct reel_survey *survey);
