/*
 * Reads a thread's Python frames out of a CPython process that is neither stopped nor changed. _PyRuntime leads to the
 * interpreters, those to their thread states, and each of these to a list of frames. Every entry from C into the
 * interpreter leaves a struct on the native stack, whose address says where the frames belong among the native ones.
 * A running thread changes its list during the reading, so a list counts only if two readings agree on it.
 */
#pragma once

#include "elf/elf_file.h"
#include "symbols/interpreters/cpython_code.h"

/** What a program or library exports. Addresses are the file's, until a bias is added. */
struct reel_cpython_exports {
	uint32_t version; // As in Py_Version; 0 before 3.11.
	uint64_t runtime, code_type;
	uint64_t loop_start, loop_end; // Of the function that runs the frames.
};

/** False if the file has no CPython in it. */
bool reel_cpython_find_exports(const struct reel_elf *file, struct reel_cpython_exports *exports);

/** One process. One thread at a time may use it. */
struct reel_cpython {
	struct reel_cpython_exports exports;
	struct reel_cpython_layout layout;
	struct reel_table threads; // From a thread's id to the address of its state.
	struct reel_cpython_codes codes;
};

/** `python` starts zeroed, but for its exports. False for a version or a build that we do not know. */
bool reel_cpython_open(struct reel_cpython *python, struct reel_target_memory *memory);
void reel_cpython_release(struct reel_cpython *python);
/** Replaces `stack`. `tid` is the thread's id in its own namespace. False if there are no frames to be trusted. */
bool reel_cpython_read(struct reel_cpython *python, struct reel_target_memory *memory, uint32_t tid, bool is_leader,
		       struct reel_script_stack *stack);
