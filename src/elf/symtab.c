#include "elf/symtab.h"

#include "elf/demangle.h"

#define GRANULES_PER_RANGE 4
#define SENTINELS 2
#define DIGITS 2048
// Thousands of folded functions can share an address, and each comparison may demangle one.
#define MAX_ALIASES_COMPARED 4096

bool reel_symtab_add(struct reel_symtab *table, struct reel_symbol symbol)
{
	// Each symbol makes up to two ranges, which are numbered in 32 bits.
	if (symbol.end <= symbol.start || table->symbols.count >= UINT32_MAX / 4)
		return true;
	symbol.order = table->symbols.count;
	return reel_vec_push(&table->symbols, symbol);
}

/** One stable pass of a radix sort. */
static void sort_by_digit(const struct reel_symbol *from, struct reel_symbol *to, size_t count, unsigned shift)
{
	uint32_t places[DIGITS] = { 0 };
	for (size_t i = 0; i < count; i++)
		places[(from[i].start >> shift) % DIGITS]++;
	for (uint32_t digit = 0, total = 0; digit < DIGITS; digit++) {
		total += places[digit];
		places[digit] = total - places[digit];
	}
	for (size_t i = 0; i < count; i++)
		to[places[(from[i].start >> shift) % DIGITS]++] = from[i];
}

/** Every other thread may be waiting for this table, and qsort would take most of the time that it needs. */
static bool sort_symbols(struct reel_symtab *table)
{
	size_t count = table->symbols.count;
	uint64_t differing = 0;
	bool is_sorted = true;
	for (size_t i = 1; i < count; i++) {
		differing |= table->symbols.items[i].start ^ table->symbols.items[i - 1].start;
		is_sorted &= table->symbols.items[i].start >= table->symbols.items[i - 1].start;
	}
	if (is_sorted)
		return true;
	REEL_AUTO_FREE struct reel_symbol *spare = malloc(count * sizeof *spare);
	while (spare && differing) {
		unsigned shift = __builtin_ctzll(differing);
		struct reel_symbol *unsorted = table->symbols.items;
		sort_by_digit(unsorted, spare, count, shift);
		table->symbols.items = spare;
		table->symbols.capacity = count;
		spare = unsorted;
		differing &= ~((uint64_t)(DIGITS - 1) << shift);
	}
	return spare;
}

/** Of the unsized symbols at one address, only the last has the extent, which decides between kernel aliases. */
static void size_the_unsized(struct reel_symtab *table)
{
	for (size_t i = 0; i + 1 < table->symbols.count; i++) {
		struct reel_symbol *symbol = &table->symbols.items[i];
		if (symbol->is_unsized)
			symbol->end = REEL_MIN(symbol->end, symbol[1].start);
	}
}

/** What decides between aliases before their names do. */
static unsigned rank(const struct reel_symbol *symbol)
{
	return (unsigned)(symbol->end > symbol->start) << 3 | (unsigned)!symbol->is_label << 2 | symbol->binding;
}

/** Gives the best ranked symbol at the address of `first`, and in *after the first one at a higher address. */
static const struct reel_symbol *best_ranked(const struct reel_symtab *table, size_t first, size_t *after)
{
	const struct reel_symbol *symbols = table->symbols.items, *best = &symbols[first];
	for (*after = first + 1; *after < table->symbols.count && symbols[*after].start == best->start; ++*after) {
		if (rank(&symbols[*after]) > rank(best))
			best = &symbols[*after];
	}
	return best;
}

static bool begin_range(struct reel_symtab *table, uint64_t start, uint32_t owner)
{
	if (table->starts.count && *reel_vec_last(&table->starts) == start) {
		*reel_vec_last(&table->owners) = owner;
		return true;
	}
	return reel_vec_push(&table->starts, start) && reel_vec_push(&table->owners, owner);
}

struct open_symbol {
	uint64_t end;
	uint32_t owner;
};

struct nest {
	REEL_VEC(struct open_symbol) open; // Outermost first; each ends before the one around it.
};

static void nest_release(struct nest *nest)
{
	reel_vec_release(&nest->open);
}

static bool close_until(struct reel_symtab *table, struct nest *nest, uint64_t address)
{
	while (nest->open.count && reel_vec_last(&nest->open)->end <= address) {
		uint64_t end = nest->open.items[--nest->open.count].end;
		if (!begin_range(table, end, nest->open.count ? reel_vec_last(&nest->open)->owner : REEL_NO_SYMBOL))
			return false;
	}
	return true;
}

/** A symbol inside another wins, and the outer one goes on after it. */
static bool flatten(struct reel_symtab *table)
{
	REEL_LOCAL(nest) nest = { 0 };
	if (!begin_range(table, 0, REEL_NO_SYMBOL))
		return false;
	for (size_t first = 0, after; first < table->symbols.count; first = after) {
		const struct reel_symbol *best = best_ranked(table, first, &after);
		if (!close_until(table, &nest, best->start))
			return false;
		while (nest.open.count && reel_vec_last(&nest.open)->end <= best->end)
			nest.open.count--;
		if (!begin_range(table, best->start, first) ||
		    !reel_vec_push(&nest.open, (struct open_symbol){ best->end, first }))
			return false;
	}
	return close_until(table, &nest, UINT64_MAX);
}

static bool build_index(struct reel_symtab *table)
{
	size_t ranges = table->starts.count;
	// A few symbols can lie far from the rest, as per-CPU variables do. They must not coarsen the index.
	size_t margin = ranges / 64;
	uint64_t base = table->starts.items[REEL_MIN(margin + 1, ranges - 1)];
	uint64_t span = table->starts.items[ranges - 1 - margin] - base;
	unsigned shift = 0;
	while (span >> shift >= ranges * GRANULES_PER_RANGE)
		shift++;
	size_t count = (span >> shift) + 1;
	if (!reel_vec_resize(&table->granules, count + 1))
		return false;
	// Granule 0 also takes all that lies below the base, so it keeps range 0.
	for (size_t granule = 1, range = 0; granule < count; granule++) {
		while (range + 1 < ranges && table->starts.items[range + 1] <= base + ((uint64_t)granule << shift))
			range++;
		table->granules.items[granule] = range;
	}
	table->granules.items[count] = ranges - 1;
	for (size_t i = 0; i < SENTINELS; i++) {
		if (!reel_vec_push(&table->starts, UINT64_MAX))
			return false;
	}
	table->index = (struct reel_symtab_index){ table->starts.items, table->granules.items, base, count - 1, shift };
	return true;
}

static bool list_origins(struct reel_symtab *table)
{
	if (!reel_vec_reserve(&table->origins, table->owners.count))
		return false;
	REEL_EACH(owner, &table->owners)
		table->origins.items[table->origins.count++] =
			*owner == REEL_NO_SYMBOL ? 0 : table->symbols.items[*owner].start;
	return true;
}

bool reel_symtab_finish(struct reel_symtab *table)
{
	if (!sort_symbols(table))
		return false;
	size_the_unsized(table);
	return flatten(table) && list_origins(table) && build_index(table);
}

void reel_symtab_release(struct reel_symtab *table)
{
	reel_vec_release(&table->symbols);
	reel_vec_release(&table->starts);
	reel_vec_release(&table->owners);
	reel_vec_release(&table->origins);
	reel_vec_release(&table->granules);
}

const struct reel_symtab *reel_symtab_empty(void)
{
	static const uint64_t starts[] = { 0, UINT64_MAX, UINT64_MAX };
	static const uint32_t granules[] = { 0, 0 };
	static uint32_t owners[] = { REEL_NO_SYMBOL };
	static uint64_t origins[] = { 0 };
	static const struct reel_symtab empty = { .owners = { owners, 1, 1 },
						  .origins = { origins, 1, 1 },
						  .index = { starts, granules } };
	return &empty;
}

size_t reel_symtab_search(const struct reel_symtab_index *index, uint64_t granule, uint64_t address)
{
	size_t low = index->granules[granule], high = index->granules[granule + 1];
	while (low < high) {
		size_t middle = high - (high - low) / 2;
		if (index->starts[middle] <= address)
			low = middle;
		else
			high = middle - 1;
	}
	return low;
}

const struct reel_symbol *reel_symtab_named(const struct reel_symtab *table, const char *name)
{
	REEL_EACH(symbol, &table->symbols) {
		if (!strcmp(symbol->name, name))
			return symbol;
	}
	return NULL;
}

static void spell(const struct reel_symbol *symbol, bool demangle, struct reel_buffer *out)
{
	out->size = 0;
	if (demangle)
		reel_demangle(symbol->name, out);
	else
		reel_buffer_text(out, symbol->name);
	if (symbol->is_plt)
		reel_buffer_text(out, "@plt");
}

/** Fewer leading underscores mean a more public name, and after that a longer one says more. */
static bool reads_better(struct reel_buffer *name, struct reel_buffer *other)
{
	size_t underscores = strspn(reel_buffer_string(name), "_"), others = strspn(reel_buffer_string(other), "_");
	return underscores != others ? underscores < others : name->size > other->size;
}

void reel_symtab_name(const struct reel_symtab *table, uint32_t owner, bool demangle, struct reel_buffer *out)
{
	size_t after;
	const struct reel_symbol *best = best_ranked(table, owner, &after);
	const struct reel_symbol *end = table->symbols.items + REEL_MIN(after, (size_t)owner + MAX_ALIASES_COMPARED);
	REEL_LOCAL(reel_buffer) alias = { 0 };
	spell(best, demangle, out);
	for (const struct reel_symbol *symbol = best + 1; symbol < end; symbol++) {
		if (rank(symbol) != rank(best))
			continue;
		spell(symbol, demangle, &alias);
		if (reads_better(&alias, out))
			spell(symbol, demangle, out);
	}
	out->failed |= alias.failed;
}
