/* The source line and the inlined frames at an address, as the resolver's functions and worked out once. */
#pragma once

#include "symbols/object.h"

struct reel_site_level {
	const struct reel_function *inlined; // NULL in the last level, which is the function that has the code.
	const char *file;		     // Borrowed; or NULL.
	uint32_t line;
};

/** It has only what the options ask for. */
struct reel_site {
	size_t count;
	struct reel_site_level levels[]; // Innermost first.
};

/** The object has a binary. NULL if that tells nothing. The site lasts as long as the symbols. */
const struct reel_site *reel_site_find(struct reel_symbols *symbols, struct reel_object *object, uint64_t address);
