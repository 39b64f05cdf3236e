/* A thread's registers and the copy of its stack, stepped from frame to frame. */
#pragma once

#include "format/sample.h"
#include "symbols/cfi.h"

struct reel_cpu_state {
	uint64_t registers[REEL_CFI_REGISTERS]; // By DWARF's numbers.
	uint64_t pc;
	uint8_t stack_register, frame_register;
	struct reel_bytes stack;
	uint64_t stack_start;
	bool swap;
};

/** Adds a sample's registers, one for each bit of the mask, and the copy that starts at its stack pointer. */
void reel_cpu_load(struct reel_cpu_state *cpu, const struct reel_architecture *architecture, uint64_t mask,
		   struct reel_words values, struct reel_bytes stack);

/** False if the word is not in the copy. */
static inline bool reel_cpu_read(const struct reel_cpu_state *cpu, uint64_t address, uint64_t *value)
{
	uint64_t offset = address - cpu->stack_start;
	if (offset >= cpu->stack.size || cpu->stack.size - offset < sizeof *value)
		return false;
	*value = reel_load64(cpu->stack.data + offset, cpu->swap);
	return true;
}

/** Whether an epilogue may just have popped the slot. */
static inline bool reel_cpu_was_popped(const struct reel_cpu_state *cpu, uint64_t address)
{
	enum { MOST_POPPED = 4096 };
	return cpu->stack_start - address - 1 < MOST_POPPED;
}

/** Both move to the caller's frame. False, with nothing changed, if it cannot be found. */
bool reel_cpu_step(struct reel_cpu_state *cpu, const struct reel_cfi_rule *rule);
bool reel_cpu_follow_frame_pointer(struct reel_cpu_state *cpu);
