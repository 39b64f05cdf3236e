/* Many small allocations that are freed together and never move. A zeroed arena is empty. */
#pragma once

#include <stddef.h>

struct reel_arena {
	struct reel_arena_block *blocks; // Owned; newest first.
	size_t used, capacity;		 // Of the newest block.
};

/** Uninitialised bytes, aligned to 8. All three give NULL when memory runs out. */
void *reel_arena_alloc(struct reel_arena *arena, size_t size);
void *reel_arena_copy(struct reel_arena *arena, const void *data, size_t size);
/** Copies `length` bytes and adds a NUL. */
char *reel_arena_string(struct reel_arena *arena, const char *text, size_t length);
/** Forgets all allocations, and keeps one block for reuse. */
void reel_arena_reset(struct reel_arena *arena);
void reel_arena_release(struct reel_arena *arena);
