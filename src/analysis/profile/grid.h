/*
 * Sums for a profile with very many rows, as a dense array by task, event kind and code: a fraction of a hash table's
 * size, and no probing. Labels are numbered as they are met, so the costly ones are inside. A zeroed grid holds none.
 */
#pragma once

#include "analysis/profile/sums.h"

/*
 * A sum's key is its event's kind, its task label, and its code label or else a collector's number for its stack.
 * It is one more than those, packed, so that it is never 0.
 */

#define REEL_MOST_PROFILED_KINDS 65536

static inline uint64_t reel_sum_key(uint32_t kind, uint32_t task, uint32_t code)
{
	return ((uint64_t)kind << 48 | (uint64_t)task << 24 | code) + 1;
}

struct reel_grid {
	uint64_t *cells; // Owned. The samples above REEL_GRID_PERIOD_BITS, and the period below.
	uint32_t tasks, kinds, codes;
};

#define REEL_GRID_PERIOD_BITS 44
/** The top bit of each half. It is set before that half could overflow. */
#define REEL_GRID_FULL (UINT64_C(1) << 63 | UINT64_C(1) << (REEL_GRID_PERIOD_BITS - 1))

/** Covers as many of those labels as fit `size` bytes. The grid must be empty. False when memory runs out. */
bool reel_grid_make(struct reel_grid *grid, uint32_t tasks, uint32_t kinds, uint32_t codes, size_t size);
/** Moves all its sums into a table. */
bool reel_grid_drain(struct reel_grid *grid, struct reel_inline_table *sums);
void reel_grid_release(struct reel_grid *grid);

/** NULL if the grid does not cover it. */
REEL_INLINE uint64_t *reel_grid_cell(const struct reel_grid *grid, uint32_t kind, uint32_t task, uint32_t code)
{
	if (task >= grid->tasks || code >= grid->codes)
		return NULL;
	return &grid->cells[((size_t)task * grid->kinds + kind) * grid->codes + code];
}

/** Empties a cell. */
REEL_INLINE struct reel_cost reel_grid_take(uint64_t *cell)
{
	struct reel_cost cost = { *cell >> REEL_GRID_PERIOD_BITS,
				  *cell & ((UINT64_C(1) << REEL_GRID_PERIOD_BITS) - 1) };
	*cell = 0;
	return cost;
}

/** False, with nothing added, if the cell is full or the period too large. */
REEL_INLINE bool reel_grid_add(uint64_t *cell, uint64_t period)
{
	if (REEL_UNLIKELY(*cell & REEL_GRID_FULL || period >> (REEL_GRID_PERIOD_BITS - 1)))
		return false;
	*cell += UINT64_C(1) << REEL_GRID_PERIOD_BITS | period;
	return true;
}
