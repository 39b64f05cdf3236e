#include "analysis/overview/overview_rows.h"

#include <math.h>

#include "format/task_records.h"

/** Losses closer together than this share of the recording are joined. */
enum { LOSS_RESOLUTION = 2000 };
/** Rows go in blocks: first to find and prefetch what each will touch, and then to touch it. */
enum { BLOCK = 64, CACHE_LINE = 64 };

/** Where a row goes. */
struct target {
	struct reel_overview_event *event; // NULL if the row is no sample.
	struct reel_lane *lane;		   // Or NULL.
	uint64_t key, duration_key;
	uint64_t start, end; // Of a span. For any other row, both are its time.
	uint32_t first_bin;  // Of the start.
	uint32_t bin;	     // Of the end.
	uint32_t task, thread;
};

/** From the start of the overview, and within it. */
REEL_INLINE uint64_t offset_of(const struct reel_overview *overview, uint64_t time)
{
	return REEL_MIN(reel_sub_saturating(time, overview->first_pass.range.start), overview->duration);
}

REEL_INLINE size_t bin_of(const struct reel_overview *overview, uint64_t offset)
{
	return REEL_MIN(offset, overview->duration - 1) / overview->bin_width;
}

static struct reel_error *add_event(struct reel_overview *overview, const struct reel_event *source)
{
	if (2 * (overview->events.count + 1) > REEL_TIME_SUM_MAX_SERIES)
		return reel_error_new(REEL_ERR_LIMIT, "a page holds at most %d events; choose some with --event",
				      REEL_TIME_SUM_MAX_SERIES / 2);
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

static uint32_t duration_bin(uint64_t duration)
{
	return duration ? 1 + (uint32_t)(REEL_BINS_PER_OCTAVE * log2((double)duration)) : 0;
}

REEL_INLINE void aim_span(struct reel_overview *overview, const struct reel_row *row, struct target *target)
{
	target->start = offset_of(overview, reel_row_from(row));
	target->end = offset_of(overview, row->span->until);
	target->first_bin = bin_of(overview, target->start);
	target->bin = bin_of(overview, target->end - (target->end > target->start));
	target->duration_key = reel_time_sum_key(reel_duration_series(target->event), reel_time_sum_task(target->key),
						 duration_bin(reel_sub_saturating(row->span->end, row->span->start)));
	reel_time_sums_prefetch(&overview->cells, target->bin >> overview->shift, target->duration_key);
	reel_time_sums_prefetch(&overview->cells, target->first_bin >> overview->shift, target->key);
	__builtin_prefetch(row->span->label.data);
	for (size_t offset = CACHE_LINE; target->lane && offset < sizeof *target->lane; offset += CACHE_LINE)
		__builtin_prefetch((const char *)target->lane + offset, 1);
}

REEL_INLINE struct reel_error *aim(struct reel_overview *overview, const struct reel_row *row, struct target *target)
{
	uint64_t time = row->record->key.time;
	target->start = target->end = reel_time_is_real(time) ? offset_of(overview, time) : 0;
	target->event = NULL;
	if (REEL_UNLIKELY(row->role != REEL_ROW_SAMPLE))
		return NULL;
	if (REEL_UNLIKELY(!overview->by_kind.items[row->event->kind]))
		REEL_TRY(add_event(overview, row->event));
	target->event = overview->by_kind.items[row->event->kind];
	const struct reel_grouped_thread *thread = reel_thread_groups_find(&overview->groups, overview->recording, row);
	REEL_TRY_ALLOC(thread);
	target->task = thread->task;
	target->thread = thread->number;
	target->key = reel_time_sum_key(reel_stack_series(target->event), overview->groups.folding.items[thread->task],
					row->stack);
	// The idle task runs on all CPUs at once, and a sample without a tid is nobody's.
	bool has_lane = overview->has_lanes && row->tid && row->tid != REEL_NO_ID && reel_time_is_real(time);
	target->lane = has_lane ? &overview->lanes.lanes.items[thread->number] : NULL;
	__builtin_prefetch(target->lane, 1);
	if (row->span)
		aim_span(overview, row, target);
	else
		target->first_bin = target->bin = bin_of(overview, target->end);
	reel_time_sums_prefetch(&overview->cells, target->bin >> overview->shift, target->key);
	return NULL;
}

REEL_INLINE bool add_point(struct reel_overview *overview, const struct reel_row *row, const struct target *target)
{
	struct reel_overview_event *event = target->event;
	overview->samples_seen++;
	event->period += row->period;
	event->activity[target->bin].weight += row->period;
	if (REEL_UNLIKELY(!row->pid)) {
		event->activity[target->bin].idle += row->period;
		event->idle_samples++;
	} else if (row->event->kind == overview->load_kind && event->class == REEL_CLASS_CLOCK) {
		reel_cpu_load_add_time(&overview->load, row->cpu, target->thread,
				       reel_sub_saturating(target->end, row->period), target->end);
	} else if (row->event->kind == overview->load_kind) {
		reel_cpu_load_add_weight(&overview->load, row->cpu, target->thread, target->end, row->period);
	}
	if (target->lane)
		reel_lane_see(target->lane, target->end, row->cpu, event->class != REEL_CLASS_TRACE);
	return reel_time_sums_add(&overview->cells, target->bin >> overview->shift,
				  (struct reel_time_sum){ target->key, row->period, 1, 1 });
}

/** Only the part within the overview counts, as with --time. An open span lasts until the last record of any kind. */
REEL_INLINE bool add_stretch(struct reel_overview *overview, const struct target *target)
{
	uint64_t period = target->end - target->start;
	target->event->period += period;
	struct reel_activity_bin *activity = target->event->activity;
	size_t first = target->first_bin, last = target->bin;
	uint64_t head = first == last ? 0 : (first + 1) * overview->bin_width - target->start;
	activity[first].weight += head;
	activity[first].opened++;
	activity[last].weight += period - head - (last - first) * overview->bin_width;
	activity[last].opened--;

	struct reel_time_sums *cells = &overview->cells;
	first >>= overview->shift;
	last >>= overview->shift;
	if (first == last)
		return reel_time_sums_add(cells, first, (struct reel_time_sum){ target->key, period, 1, 1 });
	head = (first + 1) * cells->width - target->start;
	uint64_t tail = period - head - (last - first) * cells->width;
	return reel_time_sums_add(cells, first, (struct reel_time_sum){ target->key, head, 1, 0 }) &&
	       reel_time_sums_add(cells, last, (struct reel_time_sum){ target->key, tail, 0, 1 });
}

REEL_INLINE bool add_wait(struct reel_overview *overview, const struct reel_row *row, const struct target *target)
{
	enum reel_span_flavor flavor = target->event->flavor;
	if (!target->lane)
		return true;
	if (flavor == REEL_SPAN_WAKEUP)
		return reel_lanes_wake(&overview->lanes, target->lane, target->start, target->end);
	if (flavor != REEL_SPAN_OFFCPU)
		return true;
	const struct reel_span *span = row->span;
	uint64_t ready = offset_of(overview, span->end - reel_offcpu_queued_time(span));
	struct reel_wait wait = { target->start, REEL_MAX(target->start, REEL_MIN(ready, target->end)), target->end,
				  row->cpu };
	return reel_lanes_wait(&overview->lanes, target->lane, &wait);
}

REEL_INLINE struct reel_error *add_span(struct reel_overview *overview, struct reel_row_batch *batch,
					const struct reel_row *row, const struct target *target)
{
	REEL_TRY_ALLOC(add_stretch(overview, target) && add_wait(overview, row, target));
	if (overview->options.totals_only)
		return NULL;
	struct reel_overview_event *event = target->event;
	uint64_t duration = reel_sub_saturating(row->span->end, row->span->start);
	struct reel_time_sum cell = { target->duration_key, duration, 1, 1 };
	if (reel_span_is_complete(row->span))
		REEL_TRY_ALLOC(reel_histogram_add(&event->durations, duration) &&
			       reel_time_sums_add(&overview->cells, target->bin >> overview->shift, cell));
	uint32_t slice = target->bin * REEL_LONGEST_SLICES / (uint32_t)overview->bin_count;
	bool *has_example = &event->has_example[reel_time_sum_item(target->duration_key)];
	if (REEL_LIKELY(*has_example && !reel_longest_wants(&event->longest, duration, target->task, slice)))
		return NULL;
	bool is_example = !*has_example;
	*has_example = true;
	return reel_longest_add(&event->longest, batch, row, target->task, slice, is_example);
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

/** A thread has run up to its exit. Its last switch may be missing, or have no tid. */
static void add_exit(struct reel_overview *overview, const struct reel_row *row, uint64_t offset)
{
	struct reel_fork_record ended;
	if (!reel_fork_decode(row->record, &ended))
		return;
	const union reel_value *known =
		reel_table_find(&overview->groups.by_tid, (uint64_t)ended.pid << 32 | ended.tid);
	if (known && known->number && overview->lanes.lanes.items[known->number - 1].has_clock)
		reel_lane_see(&overview->lanes.lanes.items[known->number - 1], offset, row->cpu, false);
}

static bool pass_gaps(struct reel_overview *overview, uint64_t offset)
{
	const struct reel_first_pass *first_pass = &overview->first_pass;
	size_t before = overview->gaps_passed, *passed = &overview->gaps_passed;
	while (*passed < first_pass->gaps.count && first_pass->gaps.items[*passed].end <= offset)
		++*passed;
	overview->next_gap = *passed < first_pass->gaps.count ? first_pass->gaps.items[*passed].end : UINT64_MAX;
	return *passed == before || reel_lanes_interrupt(&overview->lanes);
}

static struct reel_error *add_block(struct reel_overview *overview, struct reel_row_batch *batch,
				    const struct reel_row *rows, size_t count)
{
	struct target targets[BLOCK];
	size_t most_threads = overview->groups.threads.count + count;
	if (overview->has_lanes && overview->lanes.lanes.count < most_threads)
		REEL_TRY_ALLOC(reel_vec_resize(&overview->lanes.lanes, most_threads));
	for (size_t i = 0, left = batch->rows.items + batch->rows.count - rows; i < count; i++) {
		if (i + 2 * BLOCK < left) {
			__builtin_prefetch(&rows[i + 2 * BLOCK]);
			__builtin_prefetch(rows[i + BLOCK].record);
			__builtin_prefetch(rows[i + BLOCK].span);
			reel_thread_groups_prefetch(&overview->groups, &rows[i + BLOCK]);
		}
		REEL_TRY(aim(overview, &rows[i], &targets[i]));
	}
	for (size_t i = 0; i < count; i++)
		if (rows[i].span && targets[i].event && targets[i].lane)
			reel_lane_prefetch_end(targets[i].lane);
	for (size_t i = 0; i < count; i++) {
		const struct reel_row *row = &rows[i];
		const struct target *target = &targets[i];
		if (REEL_UNLIKELY(target->end >= overview->next_gap))
			REEL_TRY_ALLOC(pass_gaps(overview, target->end));
		if (REEL_LIKELY(target->event)) {
			target->event->samples++;
			if (row->span) {
				REEL_TRY(add_span(overview, batch, row, target));
				continue;
			}
			REEL_TRY_ALLOC(add_point(overview, row, target));
		} else if (row->record->type == REEL_RECORD_LOST && reel_time_is_real(row->record->key.time)) {
			REEL_TRY_ALLOC(add_loss(overview, row, target->end));
		} else if (row->record->type == REEL_RECORD_EXIT && overview->has_lanes) {
			add_exit(overview, row, target->end);
		}
		if (row->cpu < overview->cpu_times.count)
			overview->cpu_times.items[row->cpu] = target->end;
	}
	return NULL;
}

struct reel_error *reel_overview_take(void *context, struct reel_row_batch *batch)
{
	struct reel_overview *overview = context;
	for (size_t done = 0, count; done < batch->rows.count; done += count) {
		// Coarsening at the same rows, wherever the batches end, gives the same page on any number of threads.
		count = REEL_MIN(batch->rows.count - done, BLOCK - overview->rows_seen % BLOCK);
		REEL_TRY(add_block(overview, batch, &batch->rows.items[done], count));
		overview->rows_seen += count;
		REEL_TRY_ALLOC(overview->rows_seen % BLOCK || reel_overview_fit_cells(overview));
	}
	return NULL;
}
