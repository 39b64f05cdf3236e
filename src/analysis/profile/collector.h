/* One thread's share of a profile: it sums samples as they lie, in no order. Private to analysis/profile. */
#pragma once

#include "analysis/profile/grid.h"
#include "analysis/profile/profile_rows.h"
#include "query/query.h"

static inline struct reel_profile_row reel_sum_row(uint64_t key)
{
	key--;
	return (struct reel_profile_row){ .kind = key >> 48,
					  .task = key >> 24 & REEL_LABEL_LIMIT,
					  .code = key & REEL_LABEL_LIMIT };
}

static inline bool reel_stacks_have_addresses(const struct reel_profile_options *options)
{
	return options->style && options->trees;
}

struct reel_collector {
	struct reel_resolver *resolver; // Owned.
	struct reel_labeller labeller;
	struct reel_inline_table sums;
	struct reel_grid grid; // Takes over from `sums` once that outgrows the cache.
	size_t sums_at_grid;   // How many there were when the grid was made.
	/*
	 * Each stack is an array of struct reel_level, found by one hash. The tree of analysis/stacks.h takes a look-up
	 * for each frame, which adds 13% to the instructions of `report --children` on stacks 16 deep.
	 */
	struct reel_intern stacks;
	REEL_VEC(struct reel_level) levels;
	REEL_VEC(uint64_t) addresses; // By level; see struct reel_profile_stack.
	struct reel_buffer detail;
	REEL_VEC(struct reel_cost) hidden; // By kind.
	char apart[64];			   // Keeps two threads' collectors off one cache line.
};

struct reel_collecting {
	struct reel_profile *profile;
	const struct reel_query *query;
	struct reel_symbols *symbols;
	bool with_stacks, has_counters;
	struct reel_inline_table
		overflow; // What collectors have handed over to stay small. The labels' lock guards it.
};

/** A parallel stage over samples, with a struct reel_collecting. */
struct reel_error *reel_collect(void *context, struct reel_batch *batch);
void reel_collector_release(struct reel_collector *collector);
