/* A CPython code object's name, file and lines, read once and then kept by its address. */
#pragma once

#include "base/table.h"
#include "symbols/interpreters/cpython_layout.h"
#include "symbols/interpreters/script_stack.h"

/** A zeroed one is empty. */
struct reel_cpython_codes {
	struct reel_table by_address; // Owns its values.
	size_t bytes;
};

/**
 * Adds the call that is at `instruction` of the code object, unless that is the interpreter's own. `code_type` is the
 * address of PyCode_Type. False if it is no code object, or memory runs out.
 */
bool reel_cpython_code_add_call(struct reel_cpython_codes *codes, struct reel_target_memory *memory,
				const struct reel_cpython_layout *layout, uint64_t code_type, uint64_t code,
				uint64_t instruction, struct reel_script_stack *stack);
void reel_cpython_codes_release(struct reel_cpython_codes *codes);
