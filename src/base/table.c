#include "base/table.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 8 };

static struct reel_table_slot *free_slot(const struct reel_table *table, uint64_t key)
{
	size_t at = reel_table_home(table, key);
	while (table->slots[at].key)
		at = (at + 1) & (table->capacity - 1);
	return &table->slots[at];
}

static bool grow(struct reel_table *table)
{
	struct reel_table grown = *table;
	grown.capacity = table->capacity ? table->capacity * 2 : FIRST_CAPACITY;
	grown.slots = calloc(grown.capacity + 1, sizeof *grown.slots);
	if (!grown.slots)
		return false;
	grown.shift = 64 - __builtin_ctzll(grown.capacity);
	// The address is randomised by the system. Differing between tables also keeps a copy loop from clustering.
	grown.multiplier = reel_hash_word(reel_hash_word((uintptr_t)grown.slots) + grown.capacity) | 1;
	for (size_t at = 0; at < table->capacity; at++)
		if (table->slots[at].key)
			*free_slot(&grown, table->slots[at].key) = table->slots[at];
	if (table->slots)
		grown.slots[grown.capacity] = table->slots[table->capacity];
	free(table->slots);
	*table = grown;
	return true;
}

union reel_value *reel_table_put(struct reel_table *table, uint64_t key)
{
	union reel_value *found = reel_table_find(table, key);
	if (found)
		return found;
	if (table->count >= table->capacity / 8 * 5 && !grow(table))
		return NULL;
	struct reel_table_slot *slot = key ? free_slot(table, key) : &table->slots[table->capacity];
	*slot = (struct reel_table_slot){ .key = key };
	table->has_zero |= !key;
	table->count++;
	return &slot->value;
}

bool reel_table_remove(struct reel_table *table, uint64_t key)
{
	union reel_value *value = reel_table_find(table, key);
	if (!value)
		return false;
	table->count--;
	if (!key) {
		table->has_zero = false;
		return true;
	}
	// Close the gap with any later entry of the cluster whose probe passes through it.
	size_t mask = table->capacity - 1, gap = REEL_CONTAINER(value, struct reel_table_slot, value) - table->slots;
	for (size_t at = (gap + 1) & mask; table->slots[at].key; at = (at + 1) & mask) {
		if (((at - reel_table_home(table, table->slots[at].key)) & mask) >= ((at - gap) & mask)) {
			table->slots[gap] = table->slots[at];
			gap = at;
		}
	}
	table->slots[gap].key = 0;
	return true;
}

struct reel_table_slot *reel_table_next(const struct reel_table *table, size_t *position)
{
	while (table->slots && *position <= table->capacity) {
		size_t at = (*position)++;
		if (at < table->capacity ? table->slots[at].key != 0 : table->has_zero)
			return &table->slots[at];
	}
	return NULL;
}

void reel_table_clear(struct reel_table *table)
{
	if (table->count)
		memset(table->slots, 0, table->capacity * sizeof *table->slots);
	table->count = 0;
	table->has_zero = false;
}

void reel_table_release(struct reel_table *table)
{
	free(table->slots);
	*table = (struct reel_table){ 0 };
}
