/* Numbers distinct byte strings 0, 1, 2, ... in order of first sight. A zeroed set is empty. */
#pragma once

#include "base/arena.h"
#include "base/table.h"
#include "base/vec.h"

#define REEL_INTERN_NONE UINT32_MAX

struct reel_interned {
	const char *data; // Owned by the set. Aligned to 8, followed by a NUL, and never moved.
	size_t size;
};

struct reel_intern {
	REEL_VEC(struct reel_interned) strings; // By number.
	struct reel_table by_hash;
	struct reel_arena arena;
};

/** REEL_INTERN_NONE when memory runs out. */
uint32_t reel_intern_add(struct reel_intern *set, const void *data, size_t size);
/** REEL_INTERN_NONE if absent. */
uint32_t reel_intern_find(const struct reel_intern *set, const void *data, size_t size);
void reel_intern_release(struct reel_intern *set);

static inline const char *reel_intern_text(const struct reel_intern *set, uint32_t number)
{
	return set->strings.items[number].data;
}
