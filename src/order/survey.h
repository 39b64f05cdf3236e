/* Walks one block of a source, and notes all that the scan wants of it. */
#pragma once

#include "order/early_pass.h"

/** Positions here are those of the part's source. */
struct reel_block {
	uint32_t part;
	bool starts_at_record;
	bool may_grow;	     // More bytes will come, so half a record at the limit is no damage.
	uint64_t start, end; // The records that start here are the block's.
	uint64_t limit;	     // The end of its segment.
};

struct reel_flaw {
	uint64_t start, end;
	const char *reason;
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
	REEL_VEC(struct reel_flaw) flaws;
	struct reel_totals totals;
	uint64_t newest_time;
	uint64_t rounds, newest_at_round[2]; // The newest time in this block at its last marker, and at the one before.

	const struct reel_early_pass *early; // Borrowed; set by the caller if that should get the samples.
	struct reel_batch samples;	     // Those in the window that it is still to get.
	struct reel_buffer window;
	struct reel_source_cache cache;
};

struct reel_error *reel_survey_block(struct reel_survey *survey, const struct reel_part *part,
				     const struct reel_block *block, uint32_t stretch_size);
void reel_survey_release(struct reel_survey *survey);
