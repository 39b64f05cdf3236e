#include "base/arena.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

#define FIRST_BLOCK REEL_KIB(1)
#define LARGEST_BLOCK REEL_MIB(1)

struct reel_arena_block {
	struct reel_arena_block *older; // Owned.
	_Alignas(8) char bytes[];
};

void *reel_arena_alloc(struct reel_arena *arena, size_t size)
{
	if (size > SIZE_MAX / 2)
		return NULL;
	size = reel_align8(size);
	if (!arena->blocks || size > arena->capacity - arena->used) {
		size_t usual = arena->capacity < LARGEST_BLOCK / 2 ? arena->capacity * 2 + FIRST_BLOCK : LARGEST_BLOCK;
		size_t capacity = REEL_MAX(size, usual);
		struct reel_arena_block *block = malloc(sizeof *block + capacity);
		if (!block)
			return NULL;
		block->older = arena->blocks;
		*arena = (struct reel_arena){ .blocks = block, .capacity = capacity };
	}
	arena->used += size;
	return arena->blocks->bytes + arena->used - size;
}

void *reel_arena_copy(struct reel_arena *arena, const void *data, size_t size)
{
	void *copy = reel_arena_alloc(arena, size);
	return copy && size ? memcpy(copy, data, size) : copy;
}

char *reel_arena_string(struct reel_arena *arena, const char *text, size_t length)
{
	char *copy = reel_arena_alloc(arena, length + 1);
	if (!copy)
		return NULL;
	if (length)
		memcpy(copy, text, length);
	copy[length] = '\0';
	return copy;
}

static void free_blocks(struct reel_arena_block *block)
{
	while (block) {
		struct reel_arena_block *older = block->older;
		free(block);
		block = older;
	}
}

void reel_arena_reset(struct reel_arena *arena)
{
	if (arena->blocks) {
		free_blocks(arena->blocks->older);
		arena->blocks->older = NULL;
	}
	arena->used = 0;
}

void reel_arena_release(struct reel_arena *arena)
{
	free_blocks(arena->blocks);
	*arena = (struct reel_arena){ 0 };
}
