#include "analysis/overview.h"

#include <math.h>

enum { FEWEST_BINS = 200, MOST_BINS = 1 << 16, MOST_CASES = 20000, FEWEST_CASES = 100, BINS_PER_OCTAVE = 8 };
/** Losses closer together than this share of the recording are joined. */
enum { LOSS_RESOLUTION = 2000 };
/** With this many times more samples than cells, the first rung is certain enough to be climbed at once. */
enum { SURELY_TOO_MANY = 8 };

/** What is given up when there are too many cells: time and processes in turn, so that neither goes entirely. */
static const struct rung {
	size_t buckets;
	uint32_t processes;
} ladder[] = { { 1024, UINT32_MAX }, { 512, 256 }, { 256, 32 }, { 128, 8 }, { 64, 2 }, { 16, 0 } };

static unsigned shift_to(const struct reel_cells *cells, size_t buckets)
{
	unsigned shift = 0;
	while ((cells->bucket_count - 1) >> shift >= buckets)
		shift++;
	return shift;
}

static bool coarsen_time(struct reel_overview *overview, unsigned shift)
{
	overview->shift += shift;
	return reel_cells_coarsen(&overview->cells, shift, NULL);
}

static bool fit_cells(struct reel_overview *overview)
{
	struct reel_cells *cells = &overview->cells;
	while (cells->count > overview->options.cells && overview->rung < REEL_COUNT(ladder)) {
		const struct rung *rung = &ladder[overview->rung];
		if (cells->bucket_count > rung->buckets) {
			if (!coarsen_time(overview, 1))
				return false;
			continue;
		}
		overview->rung++;
		if (rung->processes != UINT32_MAX && reel_roster_fold(&overview->roster, rung->processes) &&
		    !reel_cells_coarsen(cells, 0, overview->roster.folding.items))
			return false;
	}
	return true;
}

struct reel_error *reel_overview_fit(struct reel_overview *overview)
{
	overview->lanes.budget = overview->options.segments;
	reel_lanes_fit(&overview->lanes);
	return fit_cells(overview) ? NULL : reel_error_nomem();
}

/** From the start of the overview, and within it. */
REEL_INLINE uint64_t offset_of(const struct reel_overview *overview, uint64_t time)
{
	return REEL_MIN(reel_sub_saturating(time, overview->outline.range.start), overview->duration);
}

REEL_INLINE size_t bin_of(const struct reel_overview *overview, uint64_t offset)
{
	return REEL_MIN(offset, overview->duration - 1) / overview->bin_width;
}

static struct reel_error *add_event(struct reel_overview *overview, const struct reel_event *source)
{
	if (2 * (overview->events.count + 1) > REEL_CELL_MAX_SERIES)
		return reel_error_new(REEL_ERR_LIMIT, "a page holds at most %d events; choose some with --event",
				      REEL_CELL_MAX_SERIES / 2);
	REEL_AUTO_FREE struct reel_overview_event *event = calloc(1, sizeof *event);
	REEL_TRY_ALLOC(event && reel_vec_reserve(&overview->events, overview->events.count + 1));
	event->event = source;
	event->class = reel_event_class(source);
	event->flavor = event->class == REEL_CLASS_SPAN ? reel_span_flavor(source) : REEL_SPAN_GENERAL;
	event->number = overview->events.count;
	event->longest.limit = overview->options.cases;
	event->activity = calloc(overview->bin_count, sizeof *event->activity);
	REEL_TRY_ALLOC(event->activity);
	overview->by_kind.items[source->kind] = event;
	overview->events.items[overview->events.count++] = REEL_TAKE(event);
	return NULL;
}

REEL_INLINE bool add_point(struct reel_overview *overview, struct reel_overview_event *event,
			   const struct reel_row *row, uint64_t key, uint64_t offset)
{
	size_t bin = bin_of(overview, offset);
	event->activity[bin].weight += row->period;
	if (REEL_UNLIKELY(!row->pid)) {
		event->activity[bin].idle += row->period;
		event->idle_samples++;
	} else if (row->event->kind == overview->load_kind && event->class == REEL_CLASS_CLOCK) {
		reel_cpu_load_add_time(&overview->load, row->cpu, reel_sub_saturating(offset, row->period), offset);
	} else if (row->event->kind == overview->load_kind) {
		reel_cpu_load_add_weight(&overview->load, row->cpu, offset, row->period);
	}
	return reel_cells_add(&overview->cells, bin >> overview->shift, (struct reel_cell){ key, row->period, 1, 1 });
}

/** The whole period counts, even where an odd file puts some of it outside the overview. */
REEL_INLINE bool add_stretch(struct reel_overview *overview, struct reel_overview_event *event,
			     const struct reel_row *row, uint64_t key, struct reel_range stretch)
{
	size_t first = bin_of(overview, stretch.start);
	size_t last = stretch.end > stretch.start ? bin_of(overview, stretch.end - 1) : first;
	uint64_t head = first == last ? 0 : (first + 1) * overview->bin_width - stretch.start;
	event->activity[first].weight += head;
	event->activity[first].opened++;
	event->activity[last].weight += row->period - head - (last - first) * overview->bin_width;
	event->activity[last].opened--;

	struct reel_cells *cells = &overview->cells;
	first >>= overview->shift;
	last >>= overview->shift;
	if (first == last)
		return reel_cells_add(cells, first, (struct reel_cell){ key, row->period, 1, 1 });
	head = (first + 1) * cells->width - stretch.start;
	return reel_cells_add(cells, first, (struct reel_cell){ key, head, 1, 0 }) &&
	       reel_cells_add(cells, last,
			      (struct reel_cell){ key, row->period - head - (last - first) * cells->width, 0, 1 });
}

static uint32_t duration_bin(uint64_t duration)
{
	return duration ? 1 + (uint32_t)(BINS_PER_OCTAVE * log2((double)duration)) : 0;
}

static struct reel_error *add_duration(struct reel_overview *overview, struct reel_overview_event *event,
				       struct reel_chunk *chunk, const struct reel_row *row, uint32_t task,
				       uint64_t end)
{
	const struct reel_span *span = row->span;
	uint64_t duration = reel_sub_saturating(span->end, span->start);
	size_t bin = bin_of(overview, reel_sub_saturating(end, 1));
	if (reel_span_is_complete(span)) {
		uint32_t shown = overview->roster.folding.items[task];
		struct reel_cell cell = { reel_cell_key(reel_duration_series(event), shown, duration_bin(duration)),
					  duration, 1, 1 };
		REEL_TRY_ALLOC(reel_histogram_add(&event->durations, duration) &&
			       reel_cells_add(&overview->cells, bin >> overview->shift, cell));
	}
	uint32_t slice = (uint32_t)(bin * REEL_LONGEST_SLICES) / (uint32_t)overview->bin_count;
	if (REEL_LIKELY(!reel_longest_wants(&event->longest, duration, task, slice)))
		return NULL;
	return reel_longest_add(&event->longest, chunk, row, task, slice);
}

REEL_INLINE struct reel_lane *lane_of(struct reel_overview *overview, const struct reel_roster_thread *thread)
{
	size_t number = thread - overview->roster.threads.items;
	if (REEL_UNLIKELY(number >= overview->lanes.lanes.count) &&
	    !reel_vec_resize(&overview->lanes.lanes, number + 1))
		return NULL;
	return &overview->lanes.lanes.items[number];
}

/** The idle task runs on all CPUs at once, and a sample without a tid is nobody's. */
REEL_INLINE bool has_lane(const struct reel_overview *overview, const struct reel_row *row)
{
	return overview->has_lanes && row->tid && row->tid != REEL_NO_ID;
}

static bool add_wait(struct reel_overview *overview, enum reel_span_flavor flavor, const struct reel_row *row,
		     const struct reel_roster_thread *thread, struct reel_range stretch)
{
	if (!has_lane(overview, row) || (flavor != REEL_SPAN_OFFCPU && flavor != REEL_SPAN_WAKEUP))
		return true;
	struct reel_wait wait = { .left = stretch.start,
				  .woken = stretch.start,
				  .back = stretch.end,
				  .cpu = row->cpu,
				  .has_left = flavor == REEL_SPAN_OFFCPU,
				  .has_woken = flavor == REEL_SPAN_WAKEUP,
				  .is_preempted = row->span->label.size && row->span->label.data[0] == 'R' };
	struct reel_lane *lane = lane_of(overview, thread);
	return lane && reel_lanes_add(&overview->lanes, lane, wait);
}

REEL_INLINE struct reel_error *add_sample(struct reel_overview *overview, struct reel_chunk *chunk,
					  const struct reel_row *row, uint64_t offset)
{
	if (REEL_UNLIKELY(!overview->by_kind.items[row->event->kind]))
		REEL_TRY(add_event(overview, row->event));
	struct reel_overview_event *event = overview->by_kind.items[row->event->kind];
	const struct reel_roster_thread *thread = reel_roster_find(&overview->roster, overview->recording, row);
	REEL_TRY_ALLOC(thread);
	uint64_t key =
		reel_cell_key(reel_stack_series(event), overview->roster.folding.items[thread->task], row->stack);
	event->samples++;
	event->period += row->period;
	if (!row->span) {
		REEL_TRY_ALLOC(add_point(overview, event, row, key, offset));
		if (has_lane(overview, row) && reel_time_is_real(row->record->key.time)) {
			struct reel_lane *lane = lane_of(overview, thread);
			REEL_TRY_ALLOC(lane);
			reel_lane_see(lane, offset, row->cpu);
		}
		return NULL;
	}
	struct reel_range stretch = { offset_of(overview, reel_row_from(row)), offset_of(overview, row->span->until) };
	REEL_TRY_ALLOC(add_stretch(overview, event, row, key, stretch) &&
		       add_wait(overview, event->flavor, row, thread, stretch));
	return overview->options.totals_only ? NULL :
					       add_duration(overview, event, chunk, row, thread->task, stretch.end);
}

/** The events went missing between the CPU's previous record and this one. */
static bool add_loss(struct reel_overview *overview, const struct reel_row *row, uint64_t offset)
{
	uint64_t since = row->cpu < overview->cpu_times.count ? overview->cpu_times.items[row->cpu] : offset;
	struct reel_loss loss = { REEL_MIN(since, offset), offset, reel_lost_count(row->record) };
	if (!loss.count)
		return true;
	overview->lanes.last_loss = offset;
	uint64_t reach = overview->duration / LOSS_RESOLUTION;
	while (overview->losses.count && reel_vec_last(&overview->losses)->end + reach >= loss.start) {
		struct reel_loss earlier = overview->losses.items[--overview->losses.count];
		loss.start = REEL_MIN(loss.start, earlier.start);
		loss.count = reel_add_saturating(loss.count, earlier.count);
	}
	return reel_vec_push(&overview->losses, loss);
}

static struct reel_error *take_rows(void *context, struct reel_chunk *chunk)
{
	struct reel_overview *overview = context;
	REEL_EACH(row, &chunk->rows) {
		uint64_t time = row->record->key.time;
		uint64_t offset = reel_time_is_real(time) ? offset_of(overview, time) : 0;
		if (REEL_LIKELY(row->role == REEL_ROW_SAMPLE))
			REEL_TRY(add_sample(overview, chunk, row, offset));
		else if (row->record->type == REEL_RECORD_LOST && reel_time_is_real(time))
			REEL_TRY_ALLOC(add_loss(overview, row, offset));
		if (!row->span && row->cpu < overview->cpu_times.count)
			overview->cpu_times.items[row->cpu] = offset;
		if (REEL_UNLIKELY(overview->cells.count > overview->options.cells))
			REEL_TRY_ALLOC(fit_cells(overview));
	}
	return NULL;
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
	overview->duration = overview->outline.range.end - overview->outline.range.start;
	for (overview->bin_width = 1; overview->duration / overview->bin_width >= bins;)
		overview->bin_width *= 10;
	overview->bin_count = (overview->duration - 1) / overview->bin_width + 1;
	overview->roster.ranks = &overview->outline.ranks;
	overview->lanes = (struct reel_lanes){ .load = &overview->load,
					       .has_every_wait = options->has_every_wait,
					       .duration = overview->duration,
					       .budget = options->segments };
	uint32_t cpus = overview->load_source && !options->totals_only ? overview->outline.cpus : 0;
	REEL_TRY_ALLOC(reel_cpu_load_init(&overview->load, cpus, overview->duration, options->cpu_bins));
	REEL_TRY_ALLOC(reel_vec_resize(&overview->by_kind, overview->recording->kinds.count));
	REEL_TRY_ALLOC(reel_vec_resize(&overview->cpu_times, overview->outline.cpus));
	REEL_TRY_ALLOC(reel_cells_init(&overview->cells, overview->bin_count, overview->bin_width));
	if (options->totals_only || overview->outline.samples / SURELY_TOO_MANY > options->cells)
		REEL_TRY_ALLOC(coarsen_time(overview,
					    shift_to(&overview->cells, options->totals_only ? 1 : ladder[0].buckets)));
	return NULL;
}

/** If many waits never end, the recording does not tell when threads return, and lanes would show them as running. */
static bool misses_waits(const struct reel_overview *overview, const struct reel_spans *spans)
{
	for (size_t i = 0; spans && i < reel_spans_count(spans); i++) {
		struct reel_span_counts counts = reel_spans_counts(spans, i);
		uint64_t at_the_edges = 2 * overview->roster.threads.count;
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
	REEL_TRY(reel_outline_take(&overview->outline, query));
	choose_sources(overview, query);
	REEL_TRY(lay_out(overview));
	REEL_TRY(reel_rows_read(&(struct reel_row_reader){ .query = query,
							   .symbols = symbols,
							   .roles = REEL_ROW_SAMPLE | REEL_ROW_RECORD,
							   .phase = "summing",
							   .stacks = &overview->stacks,
							   .take = take_rows,
							   .context = overview }));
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
	reel_outline_release(&overview->outline);
	reel_stacks_release(&overview->stacks);
	reel_roster_release(&overview->roster);
	reel_cells_release(&overview->cells);
	reel_lanes_release(&overview->lanes);
	reel_cpu_load_release(&overview->load);
	reel_vec_release(&overview->losses);
	reel_vec_release(&overview->cpu_times);
}
