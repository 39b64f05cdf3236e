/*
 * The selected samples in time order, each with its thread's name and its interned stack. Exports and the page read
 * these rows. Stacks are resolved on all threads, each into its own set; batches of rows are then handed over one at a
 * time, in order.
 */
#pragma once

#include "analysis/stacks.h"
#include "query/query.h"

enum reel_row_role {
	REEL_ROW_SAMPLE = 1, // One sample or span; or one counter of a sample that carries several.
	REEL_ROW_WAKER = 2,  // The companion of a span.
	REEL_ROW_FACT = 4,   // A mark or a trigger. It has no stack.
	REEL_ROW_RECORD = 8, // Anything but a sample. It has no name and no stack.
};

struct reel_row {
	const struct reel_record *record; // Borrowed, as are the others, for as long as the batch.
	const struct reel_event *event;	  // For a counter, not the record's.
	const struct reel_span *span;	  // NULL unless it is a span or a companion.
	const char *comm;		  // Never NULL, and it lasts as long as the recording.
	uint64_t period;
	uint32_t pid, tid, cpu; // REEL_NO_ID where the sample has none.
	uint32_t stack;
	enum reel_row_role role;
};

struct reel_row_batch {
	REEL_VEC(struct reel_row) rows;
	const struct reel_stacks *stacks; // Borrowed; what the rows' stacks are numbers of.
	struct reel_buffer text;	  // Empty at first; for `prepare` to leave something for `take`.
	unsigned thread;
};

typedef struct reel_error *reel_row_batch_fn(void *context, struct reel_row_batch *batch);

struct reel_row_reader {
	struct reel_query *query;
	struct reel_symbols *symbols;
	unsigned roles;	   // Which rows are wanted.
	const bool *kinds; // Narrows the query's events; or NULL.
	const char *phase;
	/** NULL, or where `take` finds all stacks, numbered in time order whatever the number of threads. */
	struct reel_stacks *stacks;
	reel_row_batch_fn *prepare; // On all threads at once, with each thread's own stacks; or NULL.
	reel_row_batch_fn *take;    // One batch at a time, in order.
	void *context;
};

struct reel_error *reel_rows_read(const struct reel_row_reader *reader);

/**
 * Who woke the span of `row`, within `take`: the waker's pid, tid, name and, if a companion has it, stack.
 * Its tid is REEL_NO_ID if there was none.
 */
struct reel_error *reel_row_batch_waker(struct reel_row_batch *batch, const struct reel_row *row,
					struct reel_row *waker);

/** The name of a thread at the moment of a record. */
const char *reel_thread_name(const struct reel_recording *recording, const struct reel_record *record, uint32_t pid,
			     uint32_t tid);

/** Whether the time is one, and not absent or one of perf's made-up ones. */
static inline bool reel_time_is_real(uint64_t time)
{
	return time && time < REEL_FAKE_TIME;
}

/** When the stretch that a span's row stands for begins. */
static inline uint64_t reel_row_from(const struct reel_row *row)
{
	return reel_sub_saturating(row->span->until, row->period);
}

enum reel_event_class {
	REEL_CLASS_CLOCK,   // Periods are nanoseconds on a CPU.
	REEL_CLASS_SAMPLER, // They count something else that stands for work, such as cycles.
	REEL_CLASS_SPAN,    // They are durations in nanoseconds.
	REEL_CLASS_TRACE,   // Samples are occurrences.
};

enum reel_event_class reel_event_class(const struct reel_event *event);

/** Whether its periods are nanoseconds. */
static inline bool reel_event_is_timed(const struct reel_event *event)
{
	return reel_event_class(event) == REEL_CLASS_CLOCK || reel_event_class(event) == REEL_CLASS_SPAN;
}

/** Whether the scan found samples of this kind of event in any input. */
bool reel_kind_has_samples(const struct reel_recording *recording, const struct reel_event *kind);
/** The stretch that an input covers, in key times. Empty if it has no samples and does not say. */
struct reel_range reel_part_coverage(const struct reel_part *part);
