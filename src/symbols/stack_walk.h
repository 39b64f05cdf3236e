/*
 * From a thread's registers and a copy of its stack to its frames. Each frame is left by the best means that its code
 * offers: unwind tables, else the frame pointer. Past the end of the copy, the walk goes on along the kernel's chain of
 * frame pointers, but only through code that is known to keep one. It ends where it would have to guess, and says
 * whether that was the start of the thread. Registers, stack and code are all untrusted.
 */
#pragma once

#include "format/sample.h"
#include "symbols/cfi.h"

// A stack copy has at most 64 KiB, and a frame takes at least 8 bytes of it.
#define REEL_MAX_FRAMES 8192

struct reel_user_state {
	uint64_t register_mask; // As attr.sample_regs_user; or 0, and then only the next three registers are known.
	struct reel_regs registers;
	uint64_t pc, sp, fp;	    // An fp of 0 is not known either.
	struct reel_bytes stack;    // From sp up.
	struct reel_words fp_chain; // The user part of the kernel's call chain, without its marker; or empty.
};

/** The code of one address space. */
struct reel_code_source {
	/**
	 * With `is_exact` an instruction starts there; else the address is the last byte of a call. A rule
	 * need only last until the next call of this.
	 */
	struct reel_unwind_step (*step_at)(void *context, uint64_t address, bool is_exact);
	/** False if the bytes cannot be had. May be NULL. */
	bool (*read)(void *context, uint64_t address, void *bytes, size_t size);
	void *context;
};

struct reel_walked_frame {
	uint64_t ip; // After the first frame, it lies behind the instruction at issue, as a return address does.
	uint64_t sp; // 0 past the end of the copy.
};

/** A zeroed one is ready, and it can be used again. */
struct reel_walk {
	REEL_VEC(struct reel_walked_frame) frames; // The innermost first.
	bool is_whole;				   // The last frame is the start of the thread.
	bool lacks_frame_pointer;		   // To leave the last frame takes one, and it is not known.
};

/** If memory runs out, the walk ends early. */
void reel_walk_stack(const struct reel_architecture *architecture, const struct reel_code_source *code,
		     const struct reel_user_state *thread, struct reel_walk *walk);
/** Appends the user part of a call chain: its marker, the addresses, and REEL_TRUNCATED_FRAME unless it is whole. */
void reel_walk_append(const struct reel_walk *walk, struct reel_buffer *chain);
void reel_walk_release(struct reel_walk *walk);

/** Where the user part of a call chain starts, with its marker; or the chain's length. */
size_t reel_chain_user_part(struct reel_words chain);
