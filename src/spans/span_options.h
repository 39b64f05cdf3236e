/* What the span stage is asked for, and what it reports. */
#pragma once

#include "sched/waker.h"

/** Zeroed options are the defaults. */
struct reel_span_options {
	uint64_t min_duration; // Shorter spans are counted, but not written.
	size_t max_open;       // Past this many open spans the oldest are given up.
	uint32_t recorder_pid; // Its waits are no stalls, or saving one snapshot could fire the next. Or 0.
	bool no_stacks;	       // Only durations matter, so samples carry no stack and there are no companions.
	bool no_wakers;	       // offcpu leaves wake-up events unread.
	bool keep_sources;     // For reel_spans_sources. Needs no_stacks.
	bool show_abandoned;   // A span that an exit or a loss cuts short is written, as if it were still open.
	bool recompute;	       // Stored samples of these spans are left out, and the spans are found afresh.
	struct reel_kernel_names kernel_names; // To tell the kinds of interrupt apart.
};

/** A span that lasted longer than a watch's threshold. It comes once if it has ended by then, and otherwise twice. */
struct reel_span_alert {
	const char *name;
	uint64_t serial;       // The same in both alerts about one span, and in no other's.
	bool is_first;	       // This is where a trigger fires.
	bool is_last;	       // It has ended, or with span.open_end was given up after a loss or an exit.
	struct reel_span span; // While it is open, `end` is the present.
	uint32_t pid, tid, cpu;
	const struct reel_record *stack; // Borrowed; the sample that the span has its stack from, or NULL.
};

typedef void reel_span_alert_fn(void *context, const struct reel_span_alert *alert);

struct reel_span_counts {
	const char *name; // Borrowed.
	bool is_stored;	  // It was not computed, so there are no counts.
	uint64_t matched;
	uint64_t unmatched_starts, unmatched_ends; // With the spans that are open at an edge.
	uint64_t after_loss, evicted;		   // Of the unmatched starts, those given up for these reasons.
};

/** The samples that a span was made from. `data` is NULL in one that is missing. */
struct reel_span_sources {
	struct reel_record start, end;
};
