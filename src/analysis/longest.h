/* Keeps an event's longest spans, and a few from each stretch of time and each task, so any selection has some. */
#pragma once

#include "analysis/rows.h"

enum { REEL_LONGEST_SLICES = 256, REEL_LONGEST_PER_GROUP = 4 };

enum reel_case_flag {
	REEL_CASE_OPEN_START = 1,
	REEL_CASE_OPEN_END = 2,
	REEL_CASE_APPROXIMATE = 4,
	REEL_CASE_BY_INTERRUPT = 8,
};

struct reel_case {
	uint64_t start, duration;
	uint64_t cpu_wait;	       // Of an offcpu span: its last part, spent waiting for a CPU.
	uint64_t serial;	       // Settles ties.
	const char *comm, *waker_comm; // Borrowed from the recording.
	uint32_t task, slice;
	uint32_t pid, tid, stack, waker_tid, waker_stack;
	uint32_t detail; // Among `details`.
	uint32_t flags;
	bool is_example; // It is kept however short it is.
};

/** The longest durations of a group, each plus one, shortest first. A span is kept if it reaches the first. */
struct reel_longest_group {
	uint64_t bars[REEL_LONGEST_PER_GROUP];
};

/** Zeroed but for its limit, it is empty. */
struct reel_longest {
	size_t limit;			  // Of the longest overall.
	REEL_VEC(struct reel_case) cases; // After reel_longest_trim, longest first.
	struct reel_intern details;
	uint64_t bar; // Every span this long or longer is kept.
	struct reel_longest_group slices[REEL_LONGEST_SLICES];
	REEL_VEC(struct reel_longest_group) tasks;
	size_t trim_at;
	uint64_t serial;
};

static inline bool reel_longest_wants(const struct reel_longest *longest, uint64_t duration, uint32_t task,
				      uint32_t slice)
{
	return duration >= longest->bar || duration >= longest->slices[slice].bars[0] || task >= longest->tasks.count ||
	       duration >= longest->tasks.items[task].bars[0];
}

/** Of an offcpu span: how much of its end was spent waiting for a CPU. */
static inline uint64_t reel_offcpu_queued_time(const struct reel_span *span)
{
	uint64_t duration = reel_sub_saturating(span->end, span->start);
	return span->label.size && span->label.data[0] == 'R' ? duration : REEL_MIN((uint64_t)span->value, duration);
}

/** For a row with a span, within `take`. */
struct reel_error *reel_longest_add(struct reel_longest *longest, struct reel_row_batch *batch,
				    const struct reel_row *row, uint32_t task, uint32_t slice, bool is_example);
void reel_longest_trim(struct reel_longest *longest);
void reel_longest_release(struct reel_longest *longest);

/** Appends what tells a span from others of its event: "state D", "read = 4096". Escaped. */
void reel_row_describe_span(const struct reel_row *row, struct reel_buffer *out);
