/* Samples and periods summed by row: the table that every sample of a profile goes through. */
#pragma once

#include "base/inline_table.h"

struct reel_cost {
	uint64_t samples, period;
};

/** The slot of a table of sums. */
struct reel_sum {
	uint64_t key; // From reel_sum_key.
	struct reel_cost cost;
};

static inline void reel_cost_add(struct reel_cost *total, struct reel_cost cost)
{
	total->samples += cost.samples;
	total->period += cost.period;
}

/** Makes sure that `more` keys can be added. False when memory runs out. */
static inline bool reel_sums_reserve(struct reel_inline_table *sums, size_t more)
{
	return (sums->count + more) * 3 < sums->capacity * 2 ||
	       reel_inline_table_reserve(sums, sizeof(struct reel_sum), sums->count + more);
}

static inline void reel_sums_release(struct reel_inline_table *sums)
{
	reel_inline_table_release(sums, sizeof(struct reel_sum));
}

REEL_INLINE void reel_sums_prefetch(const struct reel_inline_table *sums, uint64_t key)
{
	__builtin_prefetch(reel_inline_table_probe(sums, sizeof(struct reel_sum), key, 0), 1);
}

REEL_INLINE struct reel_sum *reel_sums_slot(const struct reel_inline_table *sums, uint64_t key)
{
	return reel_inline_table_slot(sums, sizeof(struct reel_sum), key);
}

REEL_INLINE void reel_sums_add(struct reel_inline_table *sums, uint64_t key, struct reel_cost cost)
{
	struct reel_sum *slot = reel_sums_slot(sums, key);
	sums->count += !slot->key;
	slot->key = key;
	reel_cost_add(&slot->cost, cost);
}

bool reel_sums_merge(struct reel_inline_table *into, const struct reel_inline_table *from);
