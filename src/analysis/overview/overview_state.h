/* The data of an overview, and how it is coarsened to stay within its budgets. */
#pragma once

#include "analysis/histogram.h"
#include "analysis/longest.h"
#include "analysis/overview/first_pass.h"
#include "analysis/overview/lanes.h"
#include "analysis/thread_groups.h"
#include "analysis/time_sums.h"

enum { REEL_BINS_PER_OCTAVE = 8, REEL_DURATION_BINS = 2 + 64 * REEL_BINS_PER_OCTAVE };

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
	bool has_example[REEL_DURATION_BINS]; // So that each bar of the histogram has a case to show.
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
	size_t coarsened;		  // How many steps of coarsening the cells have taken.

	REEL_VEC(struct reel_overview_event *) events;	// Owned.
	REEL_VEC(struct reel_overview_event *) by_kind; // NULL until it has a sample.
	struct reel_stacks stacks;
	struct reel_thread_groups groups;
	struct reel_time_sums cells;

	bool has_lanes;
	struct reel_lanes lanes; // Numbered as the threads in `groups`.
	struct reel_cpu_load load;
	const struct reel_event *load_source; // Borrowed; or NULL.
	uint32_t load_kind;

	REEL_VEC(struct reel_loss) losses; // In order, and apart.
	uint64_t next_gap;		   // Where the first gap that the rows have not passed ends; or UINT64_MAX.
	size_t gaps_passed;
	REEL_VEC(uint64_t) cpu_times; // Of each CPU's latest record.
};

/** Joins each 2^shift time buckets into one. False when memory runs out. */
bool reel_overview_coarsen_time(struct reel_overview *overview, unsigned shift);
/** Coarsens the cells until they meet their budget, as far as that can be done. False when memory runs out. */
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
