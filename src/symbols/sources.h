/* Source lines and inlined calls from a binary's DWARF. Each unit and function is read when an address first needs it.
 */
#pragma once

#include "symbols/binary.h"

#define REEL_MAX_SOURCE_LEVELS 128

/** The strings last as long as the binary, and are NULL where they are not known. */
struct reel_source_level {
	const char *name; // Of the inlined function; mangled. NULL in the last level.
	const char *file;
	uint32_t line;
};

struct reel_sources;

/* The caller holds the binary's lock. */

/** NULL when memory runs out. Without usable DWARF they find nothing, and without `lines` no lines. */
struct reel_sources *reel_sources_new(struct reel_binary *binary, bool lines);
void reel_sources_free(struct reel_sources *sources);
/** Fills in up to REEL_MAX_SOURCE_LEVELS, innermost first; without `inlines`, one. False when memory runs out. */
bool reel_sources_find(struct reel_sources *sources, uint64_t address, bool inlines, bool lines,
		       struct reel_source_level *levels, size_t *count);
/** The file that dwz moved shared DWARF into, or NULL. */
const struct reel_elf *reel_sources_supplement(const struct reel_sources *sources);
