/*
 * All that the page shows of a recording, gathered in one pass and in bounded space. Every sum is exact: to fit, the
 * overview gives up resolution in time and between processes, never samples. Times count from first_pass.range.start.
 */
#pragma once

#include "analysis/histogram.h"
#include "analysis/longest.h"
#include "analysis/overview/first_pass.h"
#include "analysis/overview/lanes.h"
#include "analysis/thread_groups.h"
#include "analysis/time_sums.h"

struct reel_overview_options {
	size_t cells, segments, cases, bins, cpu_bins; // Budgets, each for all events together.
	bool totals_only;			       // One bucket, and nothing about spans or lanes but their stacks.
	bool has_every_wait;			       // No selector can drop some of a thread's waits.
};

struct reel_activity_bin {
	uint64_t weight, idle;
	int64_t opened; // Spans that fill each bin from the next one on, as in analysis/time_sums.h.
};

/** An event that has samples. Its stacks are series 2n of the cells, and its durations series 2n + 1. */
struct reel_overview_event {
	const struct reel_event *event; // Borrowed.
	enum reel_event_class class;
	enum reel_span_flavor flavor; // Of a span.
	uint32_t number;
	uint64_t samples, period, idle_samples;
	struct reel_activity_bin *activity; // Owned.
	struct reel_histogram durations;    // Of the spans with both ends.
	struct reel_longest longest;
};

struct reel_loss {
	uint64_t start, end, count;
};

struct reel_overview {
	struct reel_overview_options options;
	const struct reel_recording *recording; // Borrowed.
	struct reel_first_pass first_pass;
	uint64_t duration, bin_width;
	size_t bin_count;
	unsigned shift;			  // From bins to the buckets of the cells.
	uint64_t rows_seen, samples_seen; // The samples leave out spans.
	size_t rung;			  // How far the cells have been coarsened.

	REEL_VEC(struct reel_overview_event *) events;	// Owned.
	REEL_VEC(struct reel_overview_event *) by_kind; // NULL until it has a sample.
	struct reel_stacks stacks;
	struct reel_thread_groups groups;
	struct reel_time_sums cells;

	bool has_lanes;
	struct reel_lanes lanes; // Numbered as the groups's threads.
	struct reel_cpu_load load;
	const struct reel_event *load_source; // Borrowed; or NULL.
	uint32_t load_kind;

	REEL_VEC(struct reel_loss) losses; // In order, and apart.
	REEL_VEC(uint64_t) cpu_times;	   // Of each CPU's latest record.
};

/** `overview` is zeroed, and must not move afterwards. It borrows from the query and the symbols. */
struct reel_error *reel_overview_gather(struct reel_overview *overview, struct reel_query *query,
					struct reel_symbols *symbols, const struct reel_overview_options *options);
/** Coarsens the cells and the lanes until they meet the budgets in overview->options, as far as that can be done. */
struct reel_error *reel_overview_fit(struct reel_overview *overview);
void reel_overview_release(struct reel_overview *overview);

/* Between overview.c and overview_rows.c */

reel_row_batch_fn reel_overview_take;
/** False when memory runs out. */
bool reel_overview_fit_cells(struct reel_overview *overview);

static inline uint32_t reel_stack_series(const struct reel_overview_event *event)
{
	return 2 * event->number;
}

static inline uint32_t reel_duration_series(const struct reel_overview_event *event)
{
	return 2 * event->number + 1;
}

/** The event of a series of stacks; NULL for a series of durations. */
static inline const struct reel_overview_event *reel_series_event(const struct reel_overview *overview, uint32_t series)
{
	return series % 2 ? NULL : overview->events.items[series / 2];
}
