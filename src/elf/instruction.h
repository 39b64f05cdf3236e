/* One machine instruction, as far as finding a function's exits needs it. x86 is decoded by Zydis. */
#pragma once

#include <stdbool.h>

#include "base/cursor.h"

enum reel_flow {
	REEL_FLOW_NEXT,
	REEL_FLOW_CALL,	  // To `target`, which is 0 if the call is indirect.
	REEL_FLOW_BRANCH, // To `target`, or on.
	REEL_FLOW_JUMP,	  // To `target`.
	REEL_FLOW_INDIRECT_JUMP,
	REEL_FLOW_RETURN,
	REEL_FLOW_TRAP,
};

struct reel_instruction {
	enum reel_flow flow;
	unsigned length;
	uint64_t target;
	uint64_t reference; // A fixed address that it reads, writes or computes; or 0.
	bool is_access;	    // It reads or writes at `reference`.
	uint64_t constant;  // An immediate or a displacement, which may be an address in a file that is never moved.
	unsigned written;   // A number for the register that it sets, or 0.
	unsigned jumps_by;  // The same for the register that holds the target of an indirect jump.
	bool is_sum;	    // It sets `written` to the sum of two registers, as the code before a jump table does.
	bool is_indexed;    // `reference` is the start of an array.
	bool stays_inside;  // A jump that the compiler has marked as one through a jump table.
	bool grows_stack, shrinks_stack;
	bool is_padding;
	bool is_prefix; // x86's lock prefix. It counts as an instruction, since libc jumps over it.
	bool is_unsafe; // The kernel refuses a probe here, or would run the instruction wrongly.
};

/** `machine` is an ELF header's e_machine. */
bool reel_can_decode(unsigned machine);
/** Decodes the start of `code`, which lies at `address`. False if that is no whole instruction. */
bool reel_instruction_decode(unsigned machine, struct reel_bytes code, uint64_t address,
			     struct reel_instruction *instruction);
