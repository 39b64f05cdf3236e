/*
 * How to leave a frame at each address of one file. The rules come from .eh_frame, Go's table of functions or
 * .debug_frame. They are worked out once for an address, and kept in a form that runs fast. One thread at a time.
 */
#pragma once

#include <elfutils/libdw.h>

#include "elf/elf_file.h"
#include "symbols/architecture.h"

struct reel_expression {
	const Dwarf_Op *ops; // Owned by the reel_cfi.
	size_t count;
};

/** Where the caller's value of a register is. */
struct reel_saved_register {
	uint8_t number;
	bool is_value;			   // What is computed is the value, and not its address.
	int32_t offset;			   // From the frame's address,
	struct reel_expression expression; // unless there is this.
};

/** How to get from a frame to its caller's. Registers that it does not list keep their values. */
struct reel_cfi_rule {
	uint8_t base; // The frame's address is this register plus the offset,
	int32_t offset;
	struct reel_expression expression; // unless there is this.
	uint8_t return_register;
	int32_t record_offset; // From the frame's address to what the frame pointer points at; 0 if it keeps none.
	bool is_signal;	       // The caller was interrupted, so its address follows no call.
	uint8_t count;
	struct reel_saved_register saved[];
};

enum reel_step_kind {
	REEL_STEP_RULE,
	REEL_STEP_FRAME_POINTER, // The file has no rule for the address.
	REEL_STEP_GENERATED,	 // The code is from no file, and is thought to keep a frame pointer.
	REEL_STEP_OTHER_STACK,	 // The frame pointer leads to the stack that the function has left.
	REEL_STEP_STUB,		 // There is no rule, and no frame either.
	REEL_STEP_OUTERMOST,	 // The thread started here.
	REEL_STEP_UNKNOWN, // The file is missing. Its code may keep no frame pointer, so a guess could skip frames.
	REEL_STEP_NO_CODE,
};

struct reel_unwind_step {
	const struct reel_cfi_rule *rule; // Owned by the reel_cfi; only with REEL_STEP_RULE.
	enum reel_step_kind kind;
	bool is_handwritten;  // It has no rule, and is no compiler's work, so its frame has no stale slots.
	bool may_have_pushed; // The stack pointer can be a few words lower than the rule has it.
	bool may_be_root;     // It has left the other stack for good, so that may be gone.
};

struct reel_cfi;

/** The file that has the debug information, or NULL. It must outlive the reel_cfi. */
typedef const struct reel_elf *reel_debug_file_fn(void *context);

/**
 * Borrows `code`, which may be NULL, and reads all that it needs from that now. `debug_file` is called at most once,
 * for the first address that lacks a rule. NULL when memory runs out.
 */
struct reel_cfi *reel_cfi_new(const struct reel_architecture *architecture, const struct reel_elf *code,
			      reel_debug_file_fn *debug_file, void *context);
void reel_cfi_free(struct reel_cfi *cfi);
/** False when memory runs out. */
bool reel_cfi_find(struct reel_cfi *cfi, uint64_t address, struct reel_unwind_step *step);
/** Frees the rules that were worked out, if they have grown large. No step from before may be used after it. */
void reel_cfi_trim(struct reel_cfi *cfi);
/** The start of the function around the address, by the index of .eh_frame; 0 if that does not tell. */
uint64_t reel_cfi_function_start(struct reel_cfi *cfi, uint64_t address);
/** About how many bytes it holds, with the sections that it has read. */
size_t reel_cfi_memory(const struct reel_cfi *cfi);
