#include "analysis/overview/overview.h"

#include "analysis/overview/overview_rows.h"

enum { FEWEST_BINS = 200, MOST_BINS = 1 << 16, MOST_CASES = 20000, FEWEST_CASES = 100 };
enum { MOST_THREADS_APART = 4096, CELLS_PER_THREAD = 256 };

struct reel_error *reel_overview_fit(struct reel_overview *overview)
{
	overview->lanes.budget = overview->options.segments;
	reel_lanes_fit(&overview->lanes);
	return reel_overview_fit_cells(overview) ? NULL : reel_error_nomem();
}

/** Finds whether there are lanes, and what says best how busy a CPU is: the lanes, a clock, or any other event. */
static void choose_sources(struct reel_overview *overview, const struct reel_query *query)
{
	size_t spans = 0;
	const struct reel_event *offcpu = NULL, *best = NULL;
	REEL_EACH(slot, &query->recording->kinds) {
		const struct reel_event *kind = *slot;
		if (!reel_selector_wants(query->selector, kind) || reel_event_is_fact(kind))
			continue;
		spans += reel_span_role(kind) == REEL_ROLE_SPAN;
		if (reel_span_role(kind) == REEL_ROLE_SPAN && reel_span_flavor(kind) == REEL_SPAN_OFFCPU)
			offcpu = kind;
		else if (reel_span_role(kind) == REEL_NOT_A_SPAN && kind->layout.cpu &&
			 (!best || reel_event_class(kind) < reel_event_class(best)) &&
			 reel_kind_has_samples(query->recording, kind))
			best = kind;
	}
	size_t cases = overview->options.cases / REEL_MAX(spans, 1U);
	overview->options.cases = REEL_MAX((size_t)FEWEST_CASES, REEL_MIN((size_t)MOST_CASES, cases));
	overview->has_lanes = offcpu && !overview->options.totals_only;
	overview->load_source = overview->has_lanes && overview->options.has_every_wait ? offcpu : best;
	overview->load_kind = overview->load_source ? overview->load_source->kind : UINT32_MAX;
}

static struct reel_error *lay_out(struct reel_overview *overview)
{
	const struct reel_overview_options *options = &overview->options;
	size_t bins = options->bins / overview->recording->kinds.count;
	bins = REEL_MAX((size_t)FEWEST_BINS, REEL_MIN((size_t)MOST_BINS, bins));
	overview->duration = overview->first_pass.range.end - overview->first_pass.range.start;
	for (overview->bin_width = 1; overview->duration / overview->bin_width >= bins;)
		overview->bin_width *= 10;
	overview->bin_count = (overview->duration - 1) / overview->bin_width + 1;
	overview->groups.ranks = &overview->first_pass.ranks;
	// While all samples fit the budget, keeping threads apart costs no resolution.
	if (!options->totals_only && overview->first_pass.samples <= options->cells)
		overview->groups.threads_apart =
			REEL_MIN((size_t)MOST_THREADS_APART, options->cells / CELLS_PER_THREAD);
	overview->lanes = (struct reel_lanes){ .load = &overview->load,
					       .has_every_wait = options->has_every_wait,
					       .duration = overview->duration,
					       .budget = options->segments };
	uint32_t cpus = overview->load_source && !options->totals_only ? overview->first_pass.cpus : 0;
	REEL_TRY_ALLOC(reel_cpu_load_init(&overview->load, cpus, overview->duration, options->cpu_bins));
	REEL_TRY_ALLOC(reel_vec_resize(&overview->by_kind, overview->recording->kinds.count));
	REEL_TRY_ALLOC(reel_vec_resize(&overview->cpu_times, overview->first_pass.cpus));
	REEL_TRY_ALLOC(reel_time_sums_init(&overview->cells, overview->bin_count, overview->bin_width));
	if (options->totals_only)
		REEL_TRY_ALLOC(reel_overview_coarsen_time(overview, 64 - __builtin_clzll(overview->bin_count)));
	return NULL;
}

/** If many waits never end, the recording does not tell when threads return, and lanes would show them as running. */
static bool misses_waits(const struct reel_overview *overview, const struct reel_spans *spans)
{
	for (size_t i = 0; spans && i < reel_spans_count(spans); i++) {
		struct reel_span_counts counts = reel_spans_counts(spans, i);
		uint64_t at_the_edges = 2 * overview->groups.threads.count;
		if (strcmp(counts.name, "offcpu") == 0)
			return counts.unmatched_starts > counts.after_loss + at_the_edges + counts.matched;
	}
	return false;
}

struct reel_error *reel_overview_gather(struct reel_overview *overview, struct reel_query *query,
					struct reel_symbols *symbols, const struct reel_overview_options *options)
{
	overview->options = *options;
	overview->recording = query->recording;
	REEL_TRY(reel_first_pass_take(&overview->first_pass, query));
	choose_sources(overview, query);
	REEL_TRY(lay_out(overview));
	REEL_TRY(reel_rows_read(&(struct reel_row_reader){ .query = query,
							   .symbols = symbols,
							   .roles = REEL_ROW_SAMPLE | REEL_ROW_RECORD,
							   .phase = "summing",
							   .stacks = &overview->stacks,
							   .take = reel_overview_take,
							   .context = overview }));
	overview->lanes.lanes.count = REEL_MIN(overview->lanes.lanes.count, overview->groups.threads.count);
	REEL_EACH(lane, &overview->lanes.lanes)
		REEL_TRY_ALLOC(reel_lanes_close(&overview->lanes, lane));
	if (overview->has_lanes && misses_waits(overview, query->spans)) {
		reel_lanes_release(&overview->lanes);
		reel_cpu_load_release(&overview->load);
	}
	REEL_EACH(event, &overview->events)
		reel_longest_trim(&(*event)->longest);
	return NULL;
}

void reel_overview_release(struct reel_overview *overview)
{
	REEL_EACH(event, &overview->events) {
		free((*event)->activity);
		reel_histogram_release(&(*event)->durations);
		reel_longest_release(&(*event)->longest);
		free(*event);
	}
	reel_vec_release(&overview->events);
	reel_vec_release(&overview->by_kind);
	reel_first_pass_release(&overview->first_pass);
	reel_stacks_release(&overview->stacks);
	reel_thread_groups_release(&overview->groups);
	reel_time_sums_release(&overview->cells);
	reel_lanes_release(&overview->lanes);
	reel_cpu_load_release(&overview->load);
	reel_vec_release(&overview->losses);
	reel_vec_release(&overview->cpu_times);
}
