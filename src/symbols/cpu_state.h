/* A thread's registers and the copy of its stack, stepped from frame to frame. */
#pragma once

#include "symbols/cfi.h"

struct reel_cpu_state {
	uint64_t registers[REEL_CFI_REGISTERS]; // By DWARF's numbers.
	uint64_t pc;
	uint8_t stack_register, frame_register;
	struct reel_bytes stack;
	uint64_t stack_start;
	bool swap;
};

/** False if the word is not in the copy. */
static inline bool reel_cpu_read(const struct reel_cpu_state *cpu, uint64_t address, uint64_t *value)
{
	uint64_t offset = address - cpu->stack_start;
	if (offset >= cpu->stack.size || cpu->stack.size - offset < sizeof *value)
		return false;
	*value = reel_load64(cpu->stack.data + offset, cpu->swap);
	return true;
}

/** Both move to the caller's frame. False if there is none, or it cannot be found. */
bool reel_cpu_step(struct reel_cpu_state *cpu, const struct reel_cfi_rule *rule);
bool reel_cpu_follow_frame_pointer(struct reel_cpu_state *cpu);
