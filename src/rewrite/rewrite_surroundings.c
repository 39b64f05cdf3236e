#include "rewrite/rewrite_surroundings.h"

#include "format/event_lookup.h"
#include "format/wait_notes.h"
#include "sched/events.h"
#include "store/input_coverage.h"

#define SMALL_INPUT REEL_MIB(1) // It is read whole at once.

enum { BEFORE, AFTER, GROWTH = 8 };

static bool is_of_one_recorder(const struct reel_recording *recording)
{
	struct reel_coverage first, other;
	REEL_EACH(part, &recording->parts) {
		if (recording->parts.count > 1)
			reel_input_coverage(part->input, part == recording->parts.items ? &first : &other);
		if (part != recording->parts.items &&
		    memcmp(&first.recorder, &other.recorder, sizeof first.recorder) != 0)
			return false;
	}
	return true;
}

/** Without sched_switch, a wait takes its stack from any sample. */
static bool is_wanted(const struct reel_event *event)
{
	return (reel_event_marks_moments(event) && !reel_surroundings_omit(event)) ||
	       reel_event_has_wait_stacks(event) ||
	       (reel_event_is_real(event) && !reel_meta_find_event(event->meta, "sched:sched_switch"));
}

static bool is_of_scheduler(const struct reel_event *event)
{
	return !strncmp(event->name, "sched:", strlen("sched:"));
}

/** Whether a thread that has been seen to switch has no span left to find further away. */
static bool can_stop_early(const struct reel_recording *recording)
{
	uint64_t size = 0;
	REEL_EACH(part, &recording->parts)
		size += part->input->stored_size;
	REEL_EACH(kind, &recording->kinds)
		if (reel_event_marks_moments(*kind) && !is_of_scheduler(*kind))
			return false;
	return size > SMALL_INPUT;
}

static bool may_lack_events(const struct reel_recording *recording)
{
	REEL_EACH(kind, &recording->kinds)
		if (reel_event_skips_hits(*kind))
			return true;
	REEL_EACH(part, &recording->parts)
		if (part->totals.records[REEL_RECORD_LOST])
			return true;
	return false;
}

static struct reel_error *see(struct reel_rewrite_surroundings *around, const struct reel_record *record)
{
	struct reel_surroundings *found = &around->found;
	uint64_t time = record->key.time;
	if (!time || time >= REEL_FAKE_TIME || (time >= found->range.start && time < found->range.end))
		return NULL;
	bool is_switch = record->type == REEL_RECORD_SWITCH || record->type == REEL_RECORD_SWITCH_CPU_WIDE;
	if ((is_switch || record->type == REEL_RECORD_SAMPLE) && time < found->range.start &&
	    (!found->begin || time < found->begin))
		found->begin = time;
	found->end = REEL_MAX(found->end, time);
	return reel_outer_records_see(&around->sides[time >= found->range.end], record);
}

static struct reel_error *see_batch(void *context, struct reel_batch *batch)
{
	for (size_t i = 0; i < batch->records.count; i++) {
		reel_batch_prefetch(batch, i);
		REEL_TRY(see(context, &batch->records.items[i]));
	}
	return NULL;
}

static struct reel_error *find_losses(void *context, struct reel_batch *batch)
{
	struct reel_rewrite_surroundings *around = context;
	REEL_EACH(record, &batch->records)
		REEL_TRY(reel_sched_losses_see(&around->losses, record, true));
	return NULL;
}

static struct reel_error *find_end(void *context, struct reel_batch *batch)
{
	struct reel_surroundings *found = context;
	REEL_EACH(record, &batch->records)
		if (record->key.time < REEL_FAKE_TIME)
			found->end = REEL_MAX(found->end, record->key.time);
	return NULL;
}

static struct reel_error *read_range(struct reel_rewrite_surroundings *around, struct reel_range range,
				     const bool *kinds, struct reel_stage stage)
{
	struct reel_pass pass = { .order = REEL_ORDER_TIME, .range = range, .kinds = kinds, .phase = "finding waits" };
	reel_pass_add(&pass, stage);
	return range.start < range.end ? reel_recording_run(around->query->recording, &pass) : NULL;
}

/** An input that is a cut itself has its own surroundings, further out. */
static struct reel_error *see_stored(struct reel_rewrite_surroundings *around, struct reel_span_edge side)
{
	for (struct reel_record record; reel_span_edge_next(&side, &record);)
		REEL_TRY(see(around, &record));
	return NULL;
}

static void note_loss(struct reel_surroundings *found, struct reel_lost_stretch loss)
{
	if (loss.end && loss.start < found->range.start && loss.end > found->loss_before.end)
		found->loss_before = loss;
	if (loss.end >= found->range.end && (!found->loss_after.end || loss.start < found->loss_after.start))
		found->loss_after = loss;
}

static struct reel_error *read_window(struct reel_rewrite_surroundings *around, struct reel_range window,
				      const bool *kinds)
{
	struct reel_recording *recording = around->query->recording;
	struct reel_surroundings *found = &around->found;
	const struct reel_stage seeing = { see_batch, around, true };
	reel_rewrite_surroundings_release(around);
	around->sides[BEFORE] = (struct reel_outer_records){ .is_before = true, .edge = found->range.start };
	around->sides[AFTER] = (struct reel_outer_records){ .edge = found->range.end };
	around->losses = (struct reel_sched_losses){ 0 };
	REEL_TRY(reel_recording_widen(recording, window));
	REEL_TRY(see_stored(around, around->edges.first));
	REEL_TRY(read_range(around, (struct reel_range){ window.start, found->range.start }, kinds, seeing));
	REEL_TRY(read_range(around, (struct reel_range){ found->range.end, window.end }, kinds, seeing));
	REEL_TRY(see_stored(around, around->edges.last));

	found->loss_before = found->loss_after = (struct reel_lost_stretch){ 0 };
	note_loss(found, around->edges.first.loss);
	note_loss(found, around->edges.last.loss);
	if (may_lack_events(recording) && (found->range.start || found->range.end < REEL_FAKE_TIME))
		REEL_TRY(read_range(around, window, NULL, (struct reel_stage){ find_losses, around, true }));
	REEL_EACH(loss, &around->losses.stretches)
		note_loss(found, (struct reel_lost_stretch){ loss->after, loss->before });
	return NULL;
}

static bool is_alive(const struct reel_tasks *tasks, uint32_t tid, uint64_t time, struct reel_task *task)
{
	reel_tasks_find(tasks, REEL_NO_ID, tid, (struct reel_key){ time, 0 }, task);
	return tid && task->comm && !task->exited;
}

static bool is_settled(const struct reel_rewrite_surroundings *around, int side)
{
	const struct reel_outer_records *outer = &around->sides[side];
	bool has_threads = false;
	REEL_EACH(part, &around->query->recording->parts) {
		struct reel_task task;
		for (size_t position = 0; reel_tasks_next(part->tasks, &position, &task);) {
			if (!is_alive(part->tasks, task.tid, outer->edge, &task))
				continue;
			has_threads = true;
			if (reel_selector_may_keep(around->query->selector, task.pid, task.tid) &&
			    !reel_outer_records_settle(outer, task.tid))
				return false;
		}
	}
	return has_threads;
}

/** Without switch records, only other tasks' samples tell of a return to a CPU, so no wait could be trusted. */
static void keep_selected(const struct reel_selector *selector, struct reel_batch *side)
{
	size_t kept = 0;
	REEL_EACH(record, &side->records) {
		bool is_half_told = record->type == REEL_RECORD_SAMPLE && is_of_scheduler(record->event) &&
				    !reel_sched_switch_recorder(record->event->meta);
		if (!is_half_told && reel_selector_keeps(selector, record))
			side->records.items[kept++] = *record;
	}
	side->records.count = kept;
}

struct reel_error *reel_rewrite_surroundings_find(struct reel_rewrite_surroundings *around, struct reel_query *query)
{
	const struct reel_recording *recording = query->recording;
	if (!reel_surroundings_matter(recording->parts.items->input->meta) || !is_of_one_recorder(recording))
		return NULL;
	around->query = query;
	REEL_EACH(part, &recording->parts)
		reel_span_edges_add(&around->edges, part);
	struct reel_range range = reel_span_edges_narrow(&around->edges, query->range);
	around->found = (struct reel_surroundings){ .range = range,
						    .begin = around->edges.begin,
						    .end = around->edges.end,
						    .has_switch_records = around->edges.has_switch_records };
	REEL_AUTO_FREE bool *kinds = calloc(recording->kinds.count, sizeof *kinds);
	REEL_TRY_ALLOC(kinds);
	REEL_EACH(kind, &recording->kinds)
		kinds[(*kind)->kind] = is_wanted(*kind);

	struct reel_range window = can_stop_early(recording) ? reel_query_margins(query) : REEL_ALL_TIME;
	for (bool is_done = false; !is_done;) {
		REEL_TRY(read_window(around, window, kinds));
		is_done = true;
		if (window.start && !is_settled(around, BEFORE)) {
			uint64_t reach = range.start - window.start + 1,
				 rest = reel_sub_saturating(window.start, around->found.begin);
			window.start = rest / GROWTH > reach ? window.start - GROWTH * reach : 0;
			is_done = false;
		}
		if (window.end < REEL_FAKE_TIME && !is_settled(around, AFTER)) {
			uint64_t reach = window.end - range.end + 1,
				 rest = reel_sub_saturating(around->found.end, window.end);
			window.end = rest / GROWTH > reach ? window.end + GROWTH * reach : UINT64_MAX;
			is_done = false;
		}
	}
	REEL_EACH(part, &recording->parts)
		around->found.has_switch_records |= part->totals.records[REEL_RECORD_SWITCH] > 0;
	if (!reel_selector_is_empty(query->selector)) // The recording's last record may be one that is left out.
		REEL_TRY(read_range(around, (struct reel_range){ REEL_MAX(around->found.end, range.start), range.end },
				    kinds, (struct reel_stage){ find_end, &around->found, true }));
	for (int side = BEFORE; side <= AFTER; side++) {
		REEL_TRY(reel_outer_records_take(&around->sides[side], &around->records[side]));
		if (!reel_selector_is_empty(query->selector))
			keep_selected(query->selector, &around->records[side]);
	}
	return NULL;
}

static struct reel_error *encode_side(const struct reel_batch *side, struct reel_stage convert, struct reel_buffer *out)
{
	REEL_LOCAL(reel_batch) batch = { 0 };
	REEL_EACH(record, &side->records)
		REEL_TRY_ALLOC(reel_vec_push(&batch.records, *record));
	REEL_TRY(convert.run(convert.context, &batch));
	REEL_EACH(record, &batch.records)
		reel_buffer_add(out, record->data, record->size);
	return reel_buffer_check(out);
}

struct reel_error *reel_rewrite_surroundings_store(const struct reel_rewrite_surroundings *around,
						   struct reel_stage convert, struct reel_meta *meta)
{
	if (!around->query)
		return NULL;
	REEL_LOCAL(reel_buffer) before = { 0 };
	REEL_LOCAL(reel_buffer) after = { 0 };
	REEL_LOCAL(reel_buffer) body = { .swap = meta->swap };
	REEL_TRY(encode_side(&around->records[BEFORE], convert, &before));
	REEL_TRY(encode_side(&around->records[AFTER], convert, &after));
	struct reel_surroundings surroundings = around->found;
	surroundings.before = reel_buffer_bytes(&before);
	surroundings.after = reel_buffer_bytes(&after);
	reel_surroundings_encode(&surroundings, &body);
	return reel_meta_set_built(meta, REEL_FEATURE_SURROUNDINGS, &body);
}

static int compare_tids(const void *left, const void *right)
{
	return REEL_COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

static struct reel_error *describe_living(const struct reel_part *part, struct reel_slice_thread thread,
					  struct reel_slicer *slicer)
{
	REEL_LOCAL_VEC(uint32_t) tids = { 0 };
	struct reel_task task;
	for (size_t position = 0; reel_tasks_next(part->tasks, &position, &task);)
		if (is_alive(part->tasks, task.tid, thread.time, &task))
			REEL_TRY_ALLOC(reel_vec_push(&tids, task.tid));
	reel_vec_sort(&tids, compare_tids);
	REEL_EACH(tid, &tids) {
		thread.tid = *tid;
		REEL_TRY(reel_slicer_describe(slicer, &thread));
	}
	return NULL;
}

/** An input that restates its threads names one only at its first record, which may lie after the cut. */
static struct reel_error *describe_threads_of(const struct reel_rewrite_surroundings *around, int side,
					      const struct reel_record *record, uint64_t start, struct reel_table *seen,
					      struct reel_slicer *slicer)
{
	const struct reel_tasks *tasks = reel_recording_tasks(around->query->recording, record);
	uint32_t tids[2];
	reel_outer_records_threads(&around->sides[side], record, tids);
	// A thread that a payload only names may be one that the selector leaves out.
	for (int i = 0; i < (reel_selector_is_empty(around->query->selector) ? 2 : 1); i++) {
		struct reel_slice_thread thread = { record->event->input, tids[i], start, { start, 0 }, NULL };
		union reel_value *was_seen = reel_table_put(seen, thread.tid);
		REEL_TRY_ALLOC(was_seen);
		bool is_first = !was_seen->number++;
		if (!i && record->type == REEL_RECORD_SAMPLE &&
		    (is_first || record->event->attr.sample_type & (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER)))
			thread.sample = record;
		if (!is_first && !thread.sample)
			continue;
		struct reel_task task;
		reel_tasks_find(tasks, REEL_NO_ID, thread.tid, thread.truth, &task);
		if (!task.comm && side == AFTER && is_first && record->type != REEL_RECORD_FORK) {
			thread.truth = record->key;
			reel_tasks_find(tasks, REEL_NO_ID, thread.tid, thread.truth, &task);
			task.comm = task.born.time >= around->found.range.end ? task.comm : NULL;
		}
		if (thread.tid && task.comm)
			REEL_TRY(reel_slicer_describe(slicer, &thread));
	}
	return NULL;
}

struct reel_error *reel_rewrite_surroundings_describe(const struct reel_rewrite_surroundings *around,
						      struct reel_slicer *slicer)
{
	if (!around->query)
		return NULL;
	const struct reel_recording *recording = around->query->recording;
	uint64_t start = REEL_MAX(around->found.range.start, 1); // What is true at time 0 comes before this.
	for (uint32_t input = 0; input < recording->parts.count && reel_selector_is_empty(around->query->selector);
	     input++)
		REEL_TRY(describe_living(&recording->parts.items[input],
					 (struct reel_slice_thread){ input, 0, start, { start, 0 }, NULL }, slicer));
	REEL_LOCAL(reel_table) seen = { 0 };
	for (int side = BEFORE; side <= AFTER; side++)
		REEL_EACH(record, &around->records[side].records)
			REEL_TRY(describe_threads_of(around, side, record, start, &seen, slicer));
	return NULL;
}

void reel_rewrite_surroundings_release(struct reel_rewrite_surroundings *around)
{
	for (int side = BEFORE; side <= AFTER; side++) {
		reel_outer_records_release(&around->sides[side]);
		reel_batch_release(&around->records[side]);
	}
	reel_sched_losses_release(&around->losses);
}
