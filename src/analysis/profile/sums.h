/* Samples and periods summed by a 64-bit key: the table that every sample of a profile goes through. */
#pragma once

#include "base/arith.h"

struct reel_cost {
	uint64_t samples, period;
};

struct reel_sum {
	uint64_t key;
	struct reel_cost cost; // No samples: the slot is free.
};

/** A zeroed table is empty. */
struct reel_sums {
	struct reel_sum *slots; // Owned.
	size_t capacity, count;
	unsigned shift;
};

/** Makes sure that `more` keys can be added. False when memory runs out. */
bool reel_sums_reserve(struct reel_sums *sums, size_t more);
bool reel_sums_merge(struct reel_sums *into, const struct reel_sums *from);
void reel_sums_release(struct reel_sums *sums);

static inline void reel_cost_add(struct reel_cost *total, struct reel_cost cost)
{
	total->samples += cost.samples;
	total->period += cost.period;
}

/** Keys are numbers that we hand out ourselves, so one multiplication spreads them well enough. */
REEL_INLINE size_t reel_sums_home(const struct reel_sums *sums, uint64_t key)
{
	return (key ^ key >> 29) * UINT64_C(0x9e3779b97f4a7c15) >> sums->shift;
}

/** The key's slot, or the free one where it would go. The table must have room. */
REEL_INLINE struct reel_sum *reel_sums_slot(const struct reel_sums *sums, uint64_t key)
{
	size_t at = reel_sums_home(sums, key);
	while (REEL_UNLIKELY(sums->slots[at].key != key) && sums->slots[at].cost.samples)
		at = (at + 1) & (sums->capacity - 1);
	return &sums->slots[at];
}

/** The cost has at least one sample. */
REEL_INLINE void reel_sums_add(struct reel_sums *sums, uint64_t key, struct reel_cost cost)
{
	struct reel_sum *slot = reel_sums_slot(sums, key);
	sums->count += !slot->cost.samples;
	slot->key = key;
	reel_cost_add(&slot->cost, cost);
}

/** Declares `sum` as a pointer to each used slot in turn. */
#define REEL_EACH_SUM(sum, sums)                                                                                       \
	for (const struct reel_sum *(sum) = (sums)->slots; (sum) && (sum) < (sums)->slots + (sums)->capacity; (sum)++) \
		if ((sum)->cost.samples)
