#include "base/inline_table.h"

#include <string.h>

#include "base/pages.h"

enum { FIRST_CAPACITY = 4 };

bool reel_inline_table_reserve(struct reel_inline_table *table, size_t size, size_t count)
{
	size_t capacity = REEL_MAX(table->capacity, (size_t)FIRST_CAPACITY);
	while (count * 3 > capacity * 2)
		capacity *= 2;
	if (capacity == table->capacity)
		return true;
	struct reel_inline_table grown = { reel_pages_new(capacity * size), capacity, table->count };
	if (!grown.slots)
		return false;
	for (size_t at = 0; at < table->capacity; at++) {
		const uint64_t *slot = (const uint64_t *)table->slots + at * (size / 8);
		if (*slot)
			memcpy(reel_inline_table_slot(&grown, size, *slot), slot, size);
	}
	reel_inline_table_release(table, size);
	*table = grown;
	return true;
}

void reel_inline_table_release(struct reel_inline_table *table, size_t size)
{
	reel_pages_free(table->slots, table->capacity * size);
	*table = (struct reel_inline_table){ 0 };
}
