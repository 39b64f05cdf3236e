/*
 * A hash table for hot loops that sum by key. The caller chooses the slot: any struct that starts with a uint64_t key,
 * and passes its size to each call. Key 0 marks a free slot, and nothing is ever removed. A zeroed table is empty.
 *
 * Keys must be numbers that perfreel hands out itself, as the hash is fixed. Keys from an input go in base/table.h,
 * whose random hash no input can make collide. Using that hash here adds 2% to the instructions of `report`.
 */
#pragma once

#include "base/arith.h"

struct reel_inline_table {
	void *slots; // Owned.
	size_t capacity, count;
};

/** Makes room for `count` keys in all. False when memory runs out. */
bool reel_inline_table_reserve(struct reel_inline_table *table, size_t size, size_t count);
void reel_inline_table_release(struct reel_inline_table *table, size_t size);

/** The slot `skip` places after the one where a search for the key starts. The table must have a capacity. */
REEL_INLINE uint64_t *reel_inline_table_probe(const struct reel_inline_table *table, size_t size, uint64_t key,
					      size_t skip)
{
	return (uint64_t *)table->slots + ((reel_hash_word(key) + skip) & (table->capacity - 1)) * (size / 8);
}

/** The slot that has the key, or the free one where it belongs. Whoever fills a free slot adds 1 to the count. */
REEL_INLINE void *reel_inline_table_slot(const struct reel_inline_table *table, size_t size, uint64_t key)
{
	for (size_t skip = 0;; skip++) {
		uint64_t *slot = reel_inline_table_probe(table, size, key, skip);
		if (REEL_LIKELY(*slot == key) || !*slot)
			return slot;
	}
}

/** Declares `slot` as a pointer to each used slot in turn. */
#define REEL_EACH_SLOT(type, slot, table)                                                                              \
	for (const type *(slot) = (table)->slots; (slot) && (slot) < (const type *)(table)->slots + (table)->capacity; \
	     (slot)++)                                                                                                 \
		if ((slot)->key)
