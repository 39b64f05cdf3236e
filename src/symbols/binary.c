#include "symbols/binary.h"

#define MIN_PAGE_SIZE REEL_KIB(4)
#define MAX_PAGE_SIZE REEL_KIB(64)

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
