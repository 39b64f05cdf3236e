#include "symbols/binary.h"

#include "elf/elf_symbols.h"
#include "symbols/cfi.h"
#include "symbols/sources.h"

#define MIN_PAGE_SIZE REEL_KIB(4)
#define MAX_PAGE_SIZE REEL_KIB(64)

static bool read_symbols(struct reel_binary *binary)
{
	const struct reel_elf *code = binary->code;
	if (code && !reel_elf_has_symtab(code)) {
		binary->debug = reel_find_debug(binary->finder, &binary->wanted, code, reel_elf_has_symtab);
		binary->mini = binary->debug ? NULL : reel_elf_mini_debug_info(code);
		binary->is_stripped = !binary->debug && !binary->mini;
	}
	const struct reel_elf *full = binary->debug ? binary->debug : binary->mini ? binary->mini : code;
	if (full && !reel_elf_add_symbols(full, SHT_SYMTAB, &binary->table))
		return false;
	if (code &&
	    (!reel_elf_add_symbols(code, SHT_DYNSYM, &binary->table) || !reel_elf_add_plt(code, &binary->table)))
		return false;
	return reel_symtab_finish(&binary->table);
}

struct reel_binary *reel_binary_new(const struct reel_finder *finder, const struct reel_wanted *wanted,
				    struct reel_elf *code, struct reel_elf *debug)
{
	REEL_AUTO(reel_binary) binary = malloc(sizeof *binary);
	if (!binary) {
		reel_elf_free(code);
		reel_elf_free(debug);
		return NULL;
	}
	*binary = (struct reel_binary){ finder, *wanted, code, debug, .lock = PTHREAD_MUTEX_INITIALIZER };
	binary->wanted.path = strdup(wanted->path);
	return binary->wanted.path && read_symbols(binary) ? REEL_TAKE(binary) : NULL;
}

void reel_binary_free(struct reel_binary *binary)
{
	if (!binary)
		return;
	reel_sources_free(binary->sources);
	reel_cfi_free(binary->cfi);
	reel_symtab_release(&binary->table);
	reel_elf_free(binary->dwarf);
	reel_elf_free(binary->mini);
	reel_elf_free(binary->debug);
	reel_elf_free(binary->code);
	pthread_mutex_destroy(&binary->lock);
	free((char *)binary->wanted.path);
	free(binary);
}

const struct reel_elf *reel_binary_dwarf(struct reel_binary *binary)
{
	if (binary->sought_dwarf && binary->dwarf)
		return binary->dwarf;
	if (binary->debug && reel_elf_has_dwarf(binary->debug))
		return binary->debug;
	if (binary->code && reel_elf_has_dwarf(binary->code))
		return binary->code;
	if (!binary->sought_dwarf)
		binary->dwarf = reel_find_debug(binary->finder, &binary->wanted, binary->code, reel_elf_has_dwarf);
	binary->sought_dwarf = true;
	return binary->dwarf;
}

/** A debug file's segments have lost their offsets. One can still be recognised by filling the mapping exactly. */
static bool stretch_by_size(const struct reel_elf *debug, const struct reel_mapping *mapping,
			    struct reel_address_range *stretch)
{
	uint64_t size = mapping->end - mapping->start;
	REEL_EACH(segment, &debug->segments) {
		for (uint64_t page = MIN_PAGE_SIZE; segment->is_executable && page <= MAX_PAGE_SIZE; page *= 4) {
			uint64_t first = segment->address & -page;
			if (((segment->address + segment->memory_size + page - 1) & -page) - first != size)
				continue;
			*stretch = (struct reel_address_range){ mapping->start, size, first - mapping->start };
			return true;
		}
	}
	return false;
}

bool reel_binary_stretch(const struct reel_binary *binary, const struct reel_mapping *mapping, uint64_t ip,
			 struct reel_address_range *stretch)
{
	if (!binary->code)
		return !(mapping->misc & REEL_MISC_MMAP_DATA) && stretch_by_size(binary->debug, mapping, stretch);
	// By the address itself, since lld lets segments share a page and gives each its own distance from its offset.
	uint64_t offset = ip - mapping->start + mapping->offset;
	REEL_EACH(segment, &binary->code->segments) {
		uint64_t before = offset - segment->offset;
		if (offset < segment->offset || before >= segment->file_size)
			continue;
		uint64_t start = ip - REEL_MIN(before, ip - mapping->start);
		uint64_t end = ip + REEL_MIN(segment->file_size - before, mapping->end - ip);
		*stretch = (struct reel_address_range){ start, end - start, segment->address + before - ip };
		return true;
	}
	return false;
}
