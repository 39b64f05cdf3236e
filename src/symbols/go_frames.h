/* The frame sizes in a Go program's own table of functions, which stripping leaves in. For Go 1.18 and later. */
#pragma once

#include "elf/elf_file.h"

/** It points into the file. A zeroed table has no functions. */
struct reel_go_frames {
	struct reel_bytes functions; // Pairs of offsets, to the code and to the description; then the descriptions.
	struct reel_bytes values;    // Tables from an address to a number.
	struct reel_bytes names;
	uint64_t count, text;
	uint8_t instruction_size;
	bool has_start_lines, swap;
};

struct reel_go_frame {
	uint32_t size;		// From the stack pointer up to where it was when the function was entered.
	struct reel_bytes name; // From its start to the end of the table; a NUL should end it.
	bool is_outermost;
	bool switches_stacks; // The size says nothing then.
};

struct reel_go_frames reel_go_frames_read(const struct reel_elf *file);
/** False if the address is in no Go function. */
bool reel_go_frames_find(const struct reel_go_frames *table, uint64_t address, struct reel_go_frame *frame);
