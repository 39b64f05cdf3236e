/*
 * The window: the chunks of the latest seconds, and the task state from just before the oldest of them. Chunks are
 * dropped oldest first, by age or to fit the budget, and the task records in a dropped chunk are applied to that state.
 * Only the recorder's thread uses the window. Chunks never change, so a snapshot takes references to them, and another
 * thread writes it while recording goes on.
 */
#pragma once

#include "order/chunk.h"
#include "tasks/tasks.h"

/** Samples can follow their task's EXIT, so its state is kept this much longer. */
#define REEL_EXIT_MARGIN REEL_SECONDS(1)

struct reel_window {
	const struct reel_meta *meta; // Borrowed.
	struct reel_tasks *tasks;     // Owned; has seen exactly the task chunks that were dropped.
	struct reel_chunks chunks;    // In order of arrival, from `head` on.
	size_t head;
	uint64_t first_number; // Chunks are numbered as they arrive; this is that of the oldest that is kept.
	uint64_t bytes;	       // What the chunks cost.
	uint64_t tail;	       // Every record from this time on is here, from every CPU.
	uint64_t budget_tail;  // The latest time to which the budget moved the tail; 0 if it never did.
	uint64_t forgotten_until;
	uint64_t last_task_time; // Of the newest task record; 0 if there has been none.
};

/** `state` describes the tasks before the first chunk. Records before `start` only ever add to that. */
struct reel_error *reel_window_open(struct reel_window *window, const struct reel_meta *meta, struct reel_bytes state,
				    uint64_t start);
/** Holds the chunks. It reorders the list. */
struct reel_error *reel_window_add(struct reel_window *window, struct reel_chunks *chunks);
/** Drops the chunks that end before `time`, and then the oldest until the rest fit `budget`. */
struct reel_error *reel_window_trim(struct reel_window *window, uint64_t time, uint64_t budget);

static inline uint64_t reel_window_end_number(const struct reel_window *window)
{
	return window->first_number + (window->chunks.count - window->head);
}

/** Borrowed. The number must be that of a kept chunk. */
static inline struct reel_chunk *reel_window_chunk(const struct reel_window *window, uint64_t number)
{
	return window->chunks.items[window->head + (number - window->first_number)];
}

/** Puts in a chunk with the same records, stored otherwise. Does nothing if that number has been dropped. */
void reel_window_replace(struct reel_window *window, uint64_t number, struct reel_chunk *chunk);
/** Appends the task state before the oldest chunk, as records. */
struct reel_error *reel_window_state(const struct reel_window *window, struct reel_buffer *state);
/** Adds the chunks that a slice of `range` needs, on top of that state. */
struct reel_error *reel_window_pin(const struct reel_window *window, struct reel_range range,
				   struct reel_chunks *chunks);
void reel_window_release(struct reel_window *window);
