/* Frames and stacks as perf script prints them. */
#pragma once

#include "base/arena.h"
#include "symbols/resolver.h"

enum reel_frame_part {
	REEL_FRAME_FUNCTION = 1,
	REEL_FRAME_OFFSET = 2, // From the function's start.
	REEL_FRAME_FILE = 4,
	REEL_FRAME_FILE_OFFSET = 8,
	REEL_FRAME_SOURCE = 16,	    // On a line of its own.
	REEL_FRAME_ABSOLUTE = 32,   // A stack shows addresses as the thread saw them, and not relative to their files.
	REEL_FRAME_WHOLE_PATH = 64, // Of the source file.
};

/** One thread's store of escaped names, for one reel_symbols. A zeroed one is empty. */
struct reel_frame_names {
	REEL_VEC(struct reel_frame_name) by_function;
	struct reel_arena arena;
};

void reel_frame_names_release(struct reel_frame_names *names);

/** "    5626411ce16e outer+0x15 (/bin/app)", with the frame's ip and without a newline. */
void reel_frame_print(struct reel_frame_names *names, const struct reel_frame *frame, unsigned parts,
		      struct reel_buffer *out);
/** A line for each frame, which starts with a tab. */
void reel_stack_print(struct reel_frame_names *names, struct reel_stack stack, unsigned parts, struct reel_buffer *out);
