/* Generated code as ELF files, for readers such as perf that know no jitdump. */
#pragma once

#include "symbols/resolver.h"

/** Where a file that reel_jit_export_elf makes has the function's first byte. */
#define REEL_JIT_ELF_OFFSET 256

/** A function from a jitdump. All is borrowed, and lasts as long as the symbols. */
struct reel_jit_function {
	const void *identity; // The same whenever this function is found again.
	uint64_t start, end;
	struct reel_bytes name, code; // The code is empty if the dump lacks it.
	uint16_t machine;	      // As in an ELF header.
};

/** Finds the function behind one of the sample's frames. False unless a jitdump gave the frame its name. */
bool reel_jit_export_find(struct reel_resolver *resolver, const struct reel_tasks *tasks,
			  const struct reel_record *record, const struct reel_frame *frame,
			  struct reel_jit_function *function);
/** Appends a shared object, in this machine's byte order, that has the one function. Gives its build id. */
struct reel_build_id reel_jit_export_elf(const struct reel_jit_function *function, struct reel_buffer *out);
