/* The frames that an interpreter has for one thread. */
#pragma once

#include "base/buffer.h"
#include "base/vec.h"

/** A call of a script's function, or else the entry into the interpreter that ran the calls listed since the last. */
struct reel_script_frame {
	uint64_t entry; // An address inside the interpreter's frame on the native stack; 0 for a call.
	uint32_t name;	// Where "FILE:FUNCTION" starts in the stack's names. The function has no colon.
	uint32_t line;	// Or 0.
};

/** A zeroed one is empty. */
struct reel_script_stack {
	REEL_VEC(struct reel_script_frame) frames; // The innermost first.
	struct reel_buffer names;		   // Each ends in a NUL.
	uint64_t read_at; // When the frames had been read, on CLOCK_MONOTONIC. Their names do not change.
};

static inline void reel_script_stack_release(struct reel_script_stack *stack)
{
	reel_vec_release(&stack->frames);
	reel_buffer_release(&stack->names);
}
