#include "analysis/time_sums.h"

#include <stdlib.h>
#include <string.h>

bool reel_time_sums_sort(struct reel_time_sum *cells, size_t count)
{
	enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };
	uint64_t varying = 0;
	for (size_t i = 1; i < count; i++)
		varying |= cells[i].key ^ cells[0].key;
	if (!varying)
		return true;
	struct reel_time_sum *spare = malloc(count * sizeof *spare), *from = cells, *to = spare;
	if (!spare)
		return false;
	for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
		if (!(varying >> shift & (DIGITS - 1)))
			continue;
		size_t places[DIGITS + 1] = { 0 };
		for (size_t i = 0; i < count; i++)
			places[(from[i].key >> shift & (DIGITS - 1)) + 1]++;
		for (size_t digit = 1; digit < DIGITS; digit++)
			places[digit] += places[digit - 1];
		for (size_t i = 0; i < count; i++)
			to[places[from[i].key >> shift & (DIGITS - 1)]++] = from[i];
		from = to;
		to = from == cells ? spare : cells;
	}
	if (from != cells)
		memcpy(cells, from, count * sizeof *cells);
	free(spare);
	return true;
}

bool reel_time_sums_init(struct reel_time_sums *cells, size_t bucket_count, uint64_t width)
{
	*cells = (struct reel_time_sums){ .buckets = calloc(bucket_count, sizeof *cells->buckets), .width = width };
	cells->bucket_count = cells->buckets ? bucket_count : 0;
	return cells->buckets;
}

bool reel_time_sums_insert(struct reel_time_sums *cells, size_t bucket, const struct reel_time_sum *more)
{
	struct reel_inline_table *table = &cells->buckets[bucket];
	// The next bucket is likely to need what the last one did, and growing to that step by step costs as much
	// again.
	size_t likely = !table->count && bucket ? table[-1].count : 0;
	if (!reel_inline_table_reserve(table, sizeof *more, REEL_MAX(table->count + 1, likely)))
		return false;
	memcpy(reel_inline_table_slot(table, sizeof *more, more->key), more, sizeof *more);
	table->count++;
	cells->count++;
	return true;
}

static bool move_bucket(struct reel_time_sums *into, const struct reel_time_sums *from, size_t bucket, unsigned shift,
			const uint32_t *tasks)
{
	// The spans that stay open would have filled the old buckets from here to the new one's end.
	uint64_t rest = ((((bucket >> shift) + 1) << shift) - bucket - 1) * from->width;
	// Slots come in hash order, which would pile up in a table that starts smaller than their own.
	if (!tasks && from->buckets[bucket].count &&
	    !reel_inline_table_reserve(&into->buckets[bucket >> shift], sizeof(struct reel_time_sum),
				       from->buckets[bucket].count))
		return false;
	REEL_EACH_SLOT(struct reel_time_sum, cell, &from->buckets[bucket]) {
		struct reel_time_sum moved = *cell;
		moved.weight += (cell->entered - cell->left) * rest;
		if (tasks)
			moved.key =
				reel_time_sum_key(reel_time_sum_series(cell->key), tasks[reel_time_sum_task(cell->key)],
						  reel_time_sum_item(cell->key));
		if (!reel_time_sums_add(into, bucket >> shift, moved))
			return false;
	}
	return true;
}

bool reel_time_sums_coarsen(struct reel_time_sums *cells, unsigned shift, const uint32_t *tasks)
{
	struct reel_time_sums coarse;
	bool ok = reel_time_sums_init(&coarse, ((cells->bucket_count - 1) >> shift) + 1, cells->width << shift);
	for (size_t bucket = 0; ok && bucket < cells->bucket_count; bucket++) {
		ok = move_bucket(&coarse, cells, bucket, shift, tasks);
		reel_inline_table_release(&cells->buckets[bucket], sizeof(struct reel_time_sum));
	}
	reel_time_sums_release(cells);
	*cells = coarse;
	return ok;
}

void reel_time_sums_release(struct reel_time_sums *cells)
{
	for (size_t bucket = 0; bucket < cells->bucket_count; bucket++)
		reel_inline_table_release(&cells->buckets[bucket], sizeof(struct reel_time_sum));
	free(cells->buckets);
	*cells = (struct reel_time_sums){ 0 };
}
