#include "base/intern.h"

#include <string.h>

#include "base/hash.h"

/* Strings with equal hashes take the following keys. On a miss, *key is the first that is free. */
static uint32_t probe(const struct reel_intern *set, const void *data, size_t size, uint64_t *key)
{
	const union reel_value *value;
	for (*key = reel_hash_bytes(data, size); (value = reel_table_find(&set->by_hash, *key)); ++*key) {
		const struct reel_interned *string = &set->strings.items[value->number];
		if (string->size == size && (!size || memcmp(string->data, data, size) == 0))
			return value->number;
	}
	return REEL_INTERN_NONE;
}

uint32_t reel_intern_find(const struct reel_intern *set, const void *data, size_t size)
{
	uint64_t key;
	return probe(set, data, size, &key);
}

uint32_t reel_intern_add(struct reel_intern *set, const void *data, size_t size)
{
	uint64_t key;
	uint32_t number = probe(set, data, size, &key);
	if (number != REEL_INTERN_NONE)
		return number;
	if (set->strings.count >= REEL_INTERN_NONE || !reel_vec_reserve(&set->strings, set->strings.count + 1))
		return REEL_INTERN_NONE;
	const char *copy = reel_arena_string(&set->arena, data, size);
	union reel_value *value = copy ? reel_table_put(&set->by_hash, key) : NULL;
	if (!value)
		return REEL_INTERN_NONE;
	value->number = set->strings.count;
	set->strings.items[set->strings.count++] = (struct reel_interned){ copy, size };
	return value->number;
}

void reel_intern_release(struct reel_intern *set)
{
	reel_vec_release(&set->strings);
	reel_table_release(&set->by_hash);
	reel_arena_release(&set->arena);
}
