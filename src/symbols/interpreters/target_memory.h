/* Another process's memory, read a page at a time. All of it is untrusted, and it may change between two reads. */
#pragma once

#include "base/arith.h"

#define REEL_TARGET_PAGE 4096
#define REEL_TARGET_PAGES 32

/** Set the first two members, and call reel_target_memory_begin. */
struct reel_target_memory {
	bool (*read_page)(void *context, uint64_t address, uint8_t *page);
	void *context;
	size_t pages_left; // That may still be read. This bounds the time that any content can cost.
	uint64_t addresses[REEL_TARGET_PAGES]; // Of the pages that are kept; or 0.
	uint8_t pages[REEL_TARGET_PAGES][REEL_TARGET_PAGE];
};

void reel_target_memory_begin(struct reel_target_memory *memory, size_t most_pages);
/** Makes the following reads see the present content. */
void reel_target_memory_forget(struct reel_target_memory *memory);
bool reel_target_memory_read(struct reel_target_memory *memory, uint64_t address, void *out, size_t size);
/** 0 if it cannot be read. */
uint64_t reel_target_memory_word(struct reel_target_memory *memory, uint64_t address);
