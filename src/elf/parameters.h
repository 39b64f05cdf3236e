/* A function's parameters and result, with their places at its entry: from DWARF, or for the kernel from BTF. */
#pragma once

#include "base/arena.h"
#include "elf/code_map.h"

#define REEL_RESULT_NAME "retval"

struct reel_value_type {
	uint8_t size; // In bytes. 0 if it is neither an integer nor a pointer.
	bool is_signed, is_hex;
	bool is_text; // A pointer to characters.
};

struct reel_parameter {
	const char *name; // Owned by the list.
	struct reel_value_type type;
	unsigned position;   // From 1, among the arguments that the calling convention passes as integers; or 0.
	int dwarf_register;  // Where the debug information places it; or -1.
	const char *problem; // Static. Why it cannot be read, to follow its name; or NULL.
};

/** A zeroed list is empty. The result comes last, as REEL_RESULT_NAME. */
struct reel_parameters {
	REEL_VEC(struct reel_parameter) list;
	struct reel_arena names;
	bool is_described; // The debug information knows the function.
};

/** Both fill an empty list. `dwarf` may be NULL, and `btf` empty. */
struct reel_error *reel_parameters_from_dwarf(const struct reel_code *code, Dwarf *dwarf, uint64_t function,
					      struct reel_parameters *parameters);
struct reel_error *reel_parameters_from_btf(struct reel_bytes btf, const char *function,
					    struct reel_parameters *parameters);
const struct reel_parameter *reel_parameter_named(const struct reel_parameters *parameters, const char *name);
void reel_parameters_release(struct reel_parameters *parameters);
