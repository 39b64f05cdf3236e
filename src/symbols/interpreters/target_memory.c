#include "symbols/interpreters/target_memory.h"

#include <string.h>

void reel_target_memory_begin(struct reel_target_memory *memory, size_t most_pages)
{
	memory->pages_left = most_pages;
	reel_target_memory_forget(memory);
}

void reel_target_memory_forget(struct reel_target_memory *memory)
{
	memset(memory->addresses, 0, sizeof memory->addresses);
}

static const uint8_t *page_at(struct reel_target_memory *memory, uint64_t address)
{
	size_t slot = reel_hash_word(address) % REEL_TARGET_PAGES;
	if (!address || memory->addresses[slot] == address)
		return address ? memory->pages[slot] : NULL;
	memory->addresses[slot] = 0;
	if (!memory->pages_left)
		return NULL;
	memory->pages_left--;
	if (!memory->read_page(memory->context, address, memory->pages[slot]))
		return NULL;
	memory->addresses[slot] = address;
	return memory->pages[slot];
}

bool reel_target_memory_read(struct reel_target_memory *memory, uint64_t address, void *out, size_t size)
{
	for (size_t done = 0, step; done < size; done += step) {
		size_t offset = (address + done) % REEL_TARGET_PAGE;
		const uint8_t *page = page_at(memory, address + done - offset);
		if (!page)
			return false;
		step = REEL_MIN(size - done, REEL_TARGET_PAGE - offset);
		memcpy((uint8_t *)out + done, page + offset, step);
	}
	return true;
}

uint64_t reel_target_memory_word(struct reel_target_memory *memory, uint64_t address)
{
	uint64_t word;
	return reel_target_memory_read(memory, address, &word, sizeof word) ? word : 0;
}
