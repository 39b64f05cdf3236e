/*
 * Decodes one function, and lists the instructions by which it is left. A probe replaces the first byte of an
 * instruction, so one in any other place would corrupt the program: where the decoding is not certain, this fails.
 *
 * The walk follows branches from the entry, also into parts that the compiler split off. Code that no branch reaches
 * is decoded only if something explains it: a jump table, a landing pad, or Go's recovery from a panic. All decodings
 * must agree on where instructions begin, and no instruction may use the decoded bytes as data.
 */
#pragma once

#include "elf/code_map.h"

enum reel_exit_kind {
	REEL_EXIT_RETURN,
	REEL_EXIT_INDIRECT, // A tail call through a pointer.
	REEL_EXIT_JUMP,	    // A tail call of `target`.
	REEL_EXIT_BRANCH,   // The same, but the instruction at `address` does not always go there.
};

struct reel_exit {
	enum reel_exit_kind kind;
	uint64_t address, target;
};

/** A zeroed walk is empty. */
struct reel_function_walk {
	REEL_VEC(struct reel_exit) exits;
	bool repeats_entry; // A jump leads back to where the walk began.
};

/** Errors are REEL_ERR_UNSUPPORTED, and say what is uncertain. */
struct reel_error *reel_function_walk(const struct reel_code *code, uint64_t entry, struct reel_function_walk *walk);
void reel_function_walk_release(struct reel_function_walk *walk);

/** Where a call is seen exactly once. A Go function starts again when its stack has to grow, so it is past that check.
 */
uint64_t reel_function_entry(const struct reel_code *code, uint64_t start);
/** Fails unless an instruction that can be probed begins at the address. `is_known` if a symbol says that one begins.
 */
struct reel_error *reel_check_probe_address(const struct reel_code *code, uint64_t address, bool is_known);
/** Fails unless there is a nop at the address, as at every USDT marker. */
struct reel_error *reel_check_marker_address(const struct reel_code *code, uint64_t address);
