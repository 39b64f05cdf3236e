#include "analysis/cells.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 4 };

bool reel_cells_sort(struct reel_cell *cells, size_t count)
{
	enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };
	uint64_t varying = 0;
	for (size_t i = 1; i < count; i++)
		varying |= cells[i].key ^ cells[0].key;
	if (!varying)
		return true;
	struct reel_cell *spare = malloc(count * sizeof *spare), *from = cells, *to = spare;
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

bool reel_cells_init(struct reel_cells *cells, size_t bucket_count, uint64_t width)
{
	*cells = (struct reel_cells){ .buckets = calloc(bucket_count, sizeof *cells->buckets), .width = width };
	cells->bucket_count = cells->buckets ? bucket_count : 0;
	return cells->buckets;
}

static bool make_room(struct reel_cell_bucket *bucket, size_t count)
{
	size_t capacity = REEL_MAX(bucket->capacity, (size_t)FIRST_CAPACITY);
	while (count * 3 > capacity * 2)
		capacity *= 2;
	if (capacity == bucket->capacity)
		return true;
	struct reel_cell_bucket larger = { calloc(capacity, sizeof *larger.slots), capacity, bucket->count };
	if (!larger.slots)
		return false;
	REEL_EACH_CELL(cell, bucket)
	*reel_cell_slot(&larger, cell->key) = *cell;
	free(bucket->slots);
	*bucket = larger;
	return true;
}

bool reel_cells_insert(struct reel_cells *cells, size_t bucket, const struct reel_cell *more)
{
	struct reel_cell_bucket *table = &cells->buckets[bucket];
	// The next bucket is likely to need what the last one did, and growing to that step by step costs as much
	// again.
	size_t likely = !table->count && bucket ? table[-1].count : 0;
	if (!make_room(table, REEL_MAX(table->count + 1, likely)))
		return false;
	*reel_cell_slot(table, more->key) = *more;
	table->count++;
	cells->count++;
	return true;
}

static bool move_bucket(struct reel_cells *into, const struct reel_cells *from, size_t bucket, unsigned shift,
			const uint32_t *tasks)
{
	// The spans that stay open would have filled the old buckets from here to the new one's end.
	uint64_t rest = ((((bucket >> shift) + 1) << shift) - bucket - 1) * from->width;
	// Slots come in hash order, which would pile up in a table that starts smaller than their own.
	if (!tasks && from->buckets[bucket].count &&
	    !make_room(&into->buckets[bucket >> shift], from->buckets[bucket].count))
		return false;
	REEL_EACH_CELL(cell, &from->buckets[bucket])
	{
		struct reel_cell moved = *cell;
		moved.weight += (cell->entered - cell->left) * rest;
		if (tasks)
			moved.key = reel_cell_key(reel_cell_series(cell->key), tasks[reel_cell_task(cell->key)],
						  reel_cell_item(cell->key));
		if (!reel_cells_add(into, bucket >> shift, moved))
			return false;
	}
	return true;
}

bool reel_cells_coarsen(struct reel_cells *cells, unsigned shift, const uint32_t *tasks)
{
	struct reel_cells coarse;
	bool ok = reel_cells_init(&coarse, ((cells->bucket_count - 1) >> shift) + 1, cells->width << shift);
	for (size_t bucket = 0; ok && bucket < cells->bucket_count; bucket++) {
		ok = move_bucket(&coarse, cells, bucket, shift, tasks);
		free(cells->buckets[bucket].slots);
		cells->buckets[bucket].slots = NULL;
	}
	reel_cells_release(cells);
	*cells = coarse;
	return ok;
}

void reel_cells_release(struct reel_cells *cells)
{
	for (size_t bucket = 0; bucket < cells->bucket_count; bucket++)
		free(cells->buckets[bucket].slots);
	free(cells->buckets);
	*cells = (struct reel_cells){ 0 };
}
