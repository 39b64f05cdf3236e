/* What unwinding has to know about x86-64 and arm64. */
#pragma once

#include "format/meta.h"

/** DWARF's register numbers, as far as x86-64 and arm64 need them. */
#define REEL_CFI_REGISTERS 32
#define REEL_NOT_IN_DWARF 0xff

struct reel_architecture {
	uint16_t machine;							 // As in an ELF header.
	uint8_t pc_bit, stack_bit;						 // In perf's register mask.
	uint8_t stack_register, frame_register, return_register, register_count; // By DWARF's numbers.
	bool has_link_register; // A call leaves its return address there, and not on the stack.
	uint64_t address_mask;	// Pointer authentication signs a return address in the other bits.
	const uint8_t *numbers; // From perf's bits to DWARF's numbers; NULL where they are the same.
	size_t number_count;
};

/* Both give NULL for an architecture that we cannot unwind. A recording that names none is from this machine. */

const struct reel_architecture *reel_architecture_of(const struct reel_meta *meta);
const struct reel_architecture *reel_architecture_of_machine(uint16_t machine);
