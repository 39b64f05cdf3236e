/* A hash table from 64-bit keys to 64-bit values or pointers. A zeroed table is empty. */
#pragma once

#include "base/arith.h"

union reel_value {
	uint64_t number;
	void *pointer;
};

struct reel_table_slot {
	uint64_t key;
	union reel_value value;
};

struct reel_table {
	struct reel_table_slot *slots; // Owned. Key 0 marks a free slot; the real key 0 lives in slots[capacity].
	size_t capacity, count;
	uint64_t multiplier; // Odd and random, so that no input can choose its collisions.
	unsigned shift;
	bool has_zero;
};

static inline size_t reel_table_home(const struct reel_table *table, uint64_t key)
{
	return reel_hash_word(key) * table->multiplier >> table->shift;
}

/** NULL if absent. The pointer lasts until the table changes. Any number of threads may look at once. */
static inline union reel_value *reel_table_find(const struct reel_table *table, uint64_t key)
{
	if (REEL_UNLIKELY(!table->slots))
		return NULL;
	if (REEL_UNLIKELY(!key))
		return table->has_zero ? &table->slots[table->capacity].value : NULL;
	for (size_t at = reel_table_home(table, key);; at = (at + 1) & (table->capacity - 1)) {
		if (table->slots[at].key == key)
			return &table->slots[at].value;
		if (!table->slots[at].key)
			return NULL;
	}
}

/** The pointer stored under `key`, or NULL. */
static inline void *reel_table_get(const struct reel_table *table, uint64_t key)
{
	const union reel_value *value = reel_table_find(table, key);
	return value ? value->pointer : NULL;
}

/** Finds the key, or adds it with a zero value. NULL when memory runs out. */
union reel_value *reel_table_put(struct reel_table *table, uint64_t key);
bool reel_table_remove(struct reel_table *table, uint64_t key);
/** Steps through the entries, from *position = 0 until NULL. The order differs between runs: never print it. */
struct reel_table_slot *reel_table_next(const struct reel_table *table, size_t *position);
void reel_table_clear(struct reel_table *table);
void reel_table_release(struct reel_table *table);

/** Declares `slot` as a pointer to each entry in turn, as reel_table_next gives them. Add none meanwhile. */
#define REEL_EACH_ENTRY(slot, table)                                                                                   \
	for (struct reel_table_slot * (slot) = reel_table_next(table, &(size_t){ 0 }); (slot);                         \
	     (slot) = reel_table_next(table, &(size_t){ (size_t)((slot) - (table)->slots) + 1 }))
