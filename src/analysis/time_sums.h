/*
 * Exact sums by time bucket, series, task and item, which can be made coarser afterwards.
 *
 * A span touches two cells however long it is. It enters in one, which gets the time from its start to the bucket's
 * end, and leaves in another, which gives back the time from its end to that bucket's end. So each later bucket holds
 * its whole width for every span that has entered and not left.
 */
#pragma once

#include "base/inline_table.h"

enum {
	REEL_TIME_SUM_TASK_BITS = 18,
	REEL_TIME_SUM_MAX_TASKS = 1 << REEL_TIME_SUM_TASK_BITS,
	REEL_TIME_SUM_MAX_SERIES = (1 << (32 - REEL_TIME_SUM_TASK_BITS)) - 1,
};

struct reel_time_sum {
	uint64_t key;		// 0 in a free slot.
	uint64_t weight;	// For spans it is signed.
	uint64_t entered, left; // A sample does both.
};

struct reel_time_sums {
	struct reel_inline_table *buckets; // Owned; of struct reel_time_sum.
	size_t bucket_count;
	uint64_t width; // Of a bucket, in ns.
	size_t count;
};

/** Keys sort by series, task and item. */
static inline uint64_t reel_time_sum_key(uint32_t series, uint32_t task, uint32_t item)
{
	return ((uint64_t)(series + 1) << REEL_TIME_SUM_TASK_BITS | task) << 32 | item;
}

static inline uint32_t reel_time_sum_series(uint64_t key)
{
	return (key >> (32 + REEL_TIME_SUM_TASK_BITS)) - 1;
}

static inline uint32_t reel_time_sum_task(uint64_t key)
{
	return key >> 32 & (REEL_TIME_SUM_MAX_TASKS - 1);
}

static inline uint32_t reel_time_sum_item(uint64_t key)
{
	return (uint32_t)key;
}

static inline void reel_time_sum_add(struct reel_time_sum *cell, const struct reel_time_sum *more)
{
	cell->weight += more->weight;
	cell->entered += more->entered;
	cell->left += more->left;
}

/* These give false when memory runs out. The cells are then fit only to be released. */

/** By key. */
bool reel_time_sums_sort(struct reel_time_sum *cells, size_t count);
bool reel_time_sums_init(struct reel_time_sums *cells, size_t bucket_count, uint64_t width);
bool reel_time_sums_insert(struct reel_time_sums *cells, size_t bucket, const struct reel_time_sum *more);
/** Joins each 2^shift buckets into one, and gives each task the number that `tasks` has for it, unless that is NULL. */
bool reel_time_sums_coarsen(struct reel_time_sums *cells, unsigned shift, const uint32_t *tasks);
void reel_time_sums_release(struct reel_time_sums *cells);

REEL_INLINE void reel_time_sums_prefetch(const struct reel_time_sums *cells, size_t bucket, uint64_t key)
{
	const struct reel_inline_table *table = &cells->buckets[bucket];
	if (REEL_UNLIKELY(!table->capacity))
		return;
	// The cell can straddle two cache lines, or lie a slot or two further on.
	__builtin_prefetch(reel_inline_table_probe(table, sizeof(struct reel_time_sum), key, 0), 1);
	__builtin_prefetch(reel_inline_table_probe(table, sizeof(struct reel_time_sum), key, 2), 1);
}

REEL_INLINE bool reel_time_sums_add(struct reel_time_sums *cells, size_t bucket, struct reel_time_sum more)
{
	if (REEL_LIKELY(cells->buckets[bucket].capacity)) {
		struct reel_time_sum *cell = reel_inline_table_slot(&cells->buckets[bucket], sizeof more, more.key);
		if (REEL_LIKELY(cell->key)) {
			reel_time_sum_add(cell, &more);
			return true;
		}
	}
	return reel_time_sums_insert(cells, bucket, &more);
}

/** What the cell contributes to all buckets together. A cell where spans leave gives less than nothing. */
static inline double reel_time_sum_total(const struct reel_time_sums *cells, size_t bucket,
					 const struct reel_time_sum *cell)
{
	uint64_t time_left = (cells->bucket_count - bucket - 1) * cells->width;
	return (double)(int64_t)(cell->weight + (cell->entered - cell->left) * time_left);
}
