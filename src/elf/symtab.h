/* Symbols flattened into adjoining ranges that cover every address, with an index that finds one in a few loads. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/vec.h"

#define REEL_NO_SYMBOL UINT32_MAX

/** Of several names for one address, the highest is shown. */
enum reel_binding { REEL_BINDING_WEAK, REEL_BINDING_LOCAL, REEL_BINDING_GLOBAL };

struct reel_symbol {
	uint64_t start, end;
	const char *name; // Borrowed; mangled.
	uint32_t order;	  // Of adding.
	uint8_t binding;
	bool is_unsized; // It reaches to the next symbol, but not past `end`.
	bool is_label;	 // Neither a function nor an object.
	bool is_plt;	 // A stub that calls `name`.
};

/** The part of a table that lookups need, small enough to copy. */
struct reel_symtab_index {
	const uint64_t *starts;	  // Of each range, from 0; then UINT64_MAX twice.
	const uint32_t *granules; // The range at the start of each granule, and then the last range.
	uint64_t base, last_granule;
	unsigned shift;
};

/** A zeroed table is empty. Add symbols, then finish it; from then on any number of threads may read it. */
struct reel_symtab {
	REEL_VEC(struct reel_symbol) symbols;
	REEL_VEC(uint64_t) starts;
	REEL_VEC(uint32_t) owners;  // For each range, the first symbol at its function's address, or REEL_NO_SYMBOL.
	REEL_VEC(uint64_t) origins; // For each range, that address, or 0.
	REEL_VEC(uint32_t) granules;
	struct reel_symtab_index index;
};

/** Both give false when memory runs out. */
bool reel_symtab_add(struct reel_symtab *table, struct reel_symbol symbol);
bool reel_symtab_finish(struct reel_symtab *table);
void reel_symtab_release(struct reel_symtab *table);

/** A finished table without symbols. */
const struct reel_symtab *reel_symtab_empty(void);
/** Searches one by one. NULL if no symbol has that name. */
const struct reel_symbol *reel_symtab_named(const struct reel_symtab *table, const char *name);
/** Replaces `out` by the name to show for a range's owner, choosing among aliases as perf does. */
void reel_symtab_name(const struct reel_symtab *table, uint32_t owner, bool demangle, struct reel_buffer *out);

size_t reel_symtab_search(const struct reel_symtab_index *index, uint64_t granule, uint64_t address);

/** The number of the range that holds `address`. */
REEL_INLINE size_t reel_symtab_find(const struct reel_symtab_index *index, uint64_t address)
{
	uint64_t granule = reel_sub_saturating(address, index->base) >> index->shift;
	granule = REEL_MIN(granule, index->last_granule);
	size_t range = index->granules[granule];
	// Few granules hold more than two boundaries, and counting them needs no branch that could be mispredicted.
	const uint64_t *next = index->starts + range + 1;
	range += (size_t)(address >= next[0]) + (address >= next[1]);
	if (REEL_UNLIKELY(address == UINT64_MAX || address >= index->starts[range + 1]))
		return reel_symtab_search(index, granule, address);
	return range;
}
