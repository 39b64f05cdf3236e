/* Reads a pipe, or a part of a file, from start to end, with as much lookahead as is asked for. */
#pragma once

#include "base/buffer.h"

struct reel_tape {
	int fd;		  // Borrowed.
	const char *name; // Borrowed.
	bool is_stream;
	bool has_ended;		   // Nothing more will come than what is ahead.
	uint64_t offset;	   // Of the first byte ahead.
	uint64_t end;		   // Of a file's part.
	struct reel_buffer window; // What is ahead, from `consumed` on.
	size_t consumed;
};

static inline struct reel_bytes reel_tape_ahead(const struct reel_tape *tape)
{
	size_t size = tape->window.size - tape->consumed;
	return (struct reel_bytes){ size ? tape->window.data + tape->consumed : NULL, size };
}

static inline void reel_tape_skip(struct reel_tape *tape, size_t size)
{
	tape->consumed += size;
	tape->offset += size;
}

/** Reads once, which on a pipe waits for some bytes or for its end. */
struct reel_error *reel_tape_read(struct reel_tape *tape);
/** Reads until `size` bytes are ahead, or there are no more. */
struct reel_error *reel_tape_want(struct reel_tape *tape, size_t size);
/** Whether a read would return within that time. */
bool reel_tape_is_ready(const struct reel_tape *tape, int milliseconds);
void reel_tape_release(struct reel_tape *tape);
