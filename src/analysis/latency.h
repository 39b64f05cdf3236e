/* The durations of spans, summed up: counts, percentiles and the worst cases, in all and by group. */
#pragma once

#include "analysis/histogram.h"
#include "base/intern.h"
#include "query/query.h"

struct reel_latency_options {
	const char *by; // Expressions with commas between them, or NULL.
	size_t worst;	// How many cases to keep.
};

/** One span. */
struct reel_latency_case {
	uint64_t start, duration;
	uint32_t pid, tid, cpu;
	bool open_start, open_end;
	char *comm, *details; // Owned. The name may be NULL; the details are escaped already.
};

struct reel_latency_cases {
	struct reel_latency_case *items; // Owned; a vector as in base/vec.h. The longest first.
	size_t count, capacity;
};

struct reel_latency_group {
	struct reel_bytes key; // Owned by the table; see reel_latency_key_next. Empty for the rest, past the limit.
	struct reel_histogram durations;
	uint64_t max_start; // When the longest began.
};

struct reel_latency_table {
	const char *name; // Borrowed.
	struct reel_latency_group all;
	REEL_VEC(struct reel_latency_group) groups;
	struct reel_latency_cases worst, worst_open;
	uint64_t unmatched_starts, unmatched_ends;
	bool is_stored; // Then the unmatched are those that an edge cuts, and those that its recorder noted.
	uint64_t open_at_start, open_at_end, open_ns; // Spans that an edge cuts, and their time in the recording.
	struct reel_intern keys;		      // Numbers the groups.
	struct reel_table pieces;		      // Of stored spans that come in several.
};

struct reel_latency {
	REEL_VEC(struct reel_latency_table) tables; // One for each of the query's spans.
	struct reel_latency_keys *keys;		    // Owned.
};

/** Says what the span stage must supply for these options and selectors. */
struct reel_error *reel_latency_prepare(const struct reel_latency_options *options,
					const struct reel_selection *selection, struct reel_span_options *spans);
/** The query needs spans. `latency` must be zeroed. */
struct reel_error *reel_latency_compute(struct reel_query *query, const struct reel_latency_options *options,
					struct reel_latency *latency);
void reel_latency_release(struct reel_latency *latency);
