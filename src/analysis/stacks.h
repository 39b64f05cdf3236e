/*
 * Interned call stacks, as a tree whose root is the empty stack. Functions, places and stacks are numbered in order of
 * first sight, so a caller has a lower number than its callees. One thread per set: give each its own, and import.
 */
#pragma once

#include "base/intern.h"
#include "symbols/resolver.h"

#define REEL_STACK_ROOT 0
/** What the functions below give when memory runs out. */
#define REEL_STACK_NONE UINT32_MAX

/** A function, with a source line where the frames have them. */
struct reel_code_location {
	const char *file;  // Owned by the set; or NULL.
	uint32_t function; // Index into `functions`.
	uint32_t line;
	bool is_inlined;
};

struct reel_stack_node {
	uint32_t parent; // The stack of its caller.
	uint32_t place;	 // The root has none.
};

/** Numbers of places, or of stacks; a vector as in base/vec.h. */
struct reel_numbers {
	uint32_t *items;
	size_t count, capacity;
};

/** A zeroed set is empty. It borrows its functions, so their symbols must outlive it. */
struct reel_stacks {
	REEL_VEC(const struct reel_function *) functions; // Those with one name in files of one base name are one.
	REEL_VEC(struct reel_code_location) places;
	REEL_VEC(struct reel_stack_node) nodes; // By stack. Empty until the first stack is added.

	struct reel_intern function_keys, place_keys, files;
	struct reel_table children;
	/* Shortcuts for adding frames. The first two go by reel_function.number, and hold numbers plus one. */
	struct reel_numbers plain_places, lone_stacks;
	struct reel_intern recent; // Whole stacks, as arrays of places.
	struct reel_numbers recent_stacks, path;
	struct reel_buffer key;
};

/** The frames that one set is given must all come from one reel_symbols. Imports may come from any. */
uint32_t reel_stacks_add(struct reel_stacks *stacks, struct reel_stack stack);

/** The stack that holds just this function. */
uint32_t reel_stacks_add_lone(struct reel_stacks *stacks, const struct reel_function *function);

/** The same by the function's number, if it has been added; else REEL_STACK_NONE. */
static inline uint32_t reel_stacks_find_lone(const struct reel_stacks *stacks, uint32_t number)
{
	return REEL_LIKELY(number < stacks->lone_stacks.count) ? stacks->lone_stacks.items[number] - 1 :
								 REEL_STACK_NONE;
}

/** The place of a function without a source line. */
uint32_t reel_stacks_location(struct reel_stacks *stacks, const struct reel_function *function);
/** The stack in which `parent` calls `place`. */
uint32_t reel_stacks_child(struct reel_stacks *stacks, uint32_t parent, uint32_t place);

/** Remembers what one set's stacks are called in one other set. Zeroed at first. */
struct reel_stack_import {
	struct reel_numbers stacks, places; // Numbers plus one.
};

uint32_t reel_stacks_import_slowly(struct reel_stacks *into, const struct reel_stacks *from,
				   struct reel_stack_import *import, uint32_t stack);

/** Finds or adds a stack of `from`, with its callers. */
static inline uint32_t reel_stacks_import(struct reel_stacks *into, const struct reel_stacks *from,
					  struct reel_stack_import *import, uint32_t stack)
{
	if (REEL_LIKELY(stack < import->stacks.count && import->stacks.items[stack]))
		return import->stacks.items[stack] - 1;
	return reel_stacks_import_slowly(into, from, import, stack);
}

/** Replaces `path` by the stack's places, innermost first. False when memory runs out. */
bool reel_stacks_path(const struct reel_stacks *stacks, uint32_t stack, struct reel_numbers *path);

static inline const struct reel_function *reel_location_function(const struct reel_stacks *stacks, uint32_t place)
{
	return stacks->functions.items[stacks->places.items[place].function];
}

void reel_stack_import_release(struct reel_stack_import *import);
void reel_numbers_release(struct reel_numbers *numbers);
void reel_stacks_release(struct reel_stacks *stacks);
