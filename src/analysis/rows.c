#include "analysis/rows.h"

#include "format/counters.h"
#include "format/coverage.h"
#include "format/facts.h"
#include "symbols/resolve_batch.h"

/** A companion is written next to its span. Records of the same time can come between them in a merge. */
enum { COMPANION_REACH = 64 };

/** What each thread keeps. */
struct worker {
	struct reel_row_batch row_batch;
	struct walk *walk;		// Borrowed.
	struct reel_batch *batch;	// Borrowed; the one that it carries.
	struct reel_resolver *resolver; // Owned.
	struct reel_stacks stacks;
	struct reel_stack_import import;
	/* Rows without call chains are resolved some at a time. */
	struct reel_record waiting[REEL_RESOLVE_BATCH];
	size_t waiting_rows[REEL_RESOLVE_BATCH], waiting_count;
};

struct kind_plan {
	enum reel_row_role role;
	bool is_wanted, has_span;
};

struct walk {
	const struct reel_row_reader *reader;
	REEL_VEC(struct kind_plan) kinds;
	REEL_VEC(struct worker *) workers; // Owned; made by their threads, and so apart in memory.
};

static void walk_release(struct walk *walk)
{
	REEL_EACH(slot, &walk->workers) {
		struct worker *worker = *slot;
		if (!worker)
			continue;
		reel_vec_release(&worker->row_batch.rows);
		reel_buffer_release(&worker->row_batch.text);
		reel_resolver_free(worker->resolver);
		reel_stacks_release(&worker->stacks);
		reel_stack_import_release(&worker->import);
		free(worker);
	}
	reel_vec_release(&walk->workers);
	reel_vec_release(&walk->kinds);
}

enum reel_event_class reel_event_class(const struct reel_event *event)
{
	const struct reel_attr *attr = &event->attr;
	if (reel_span_role(event) != REEL_NOT_A_SPAN)
		return REEL_CLASS_SPAN;
	if (attr->type == PERF_TYPE_SOFTWARE &&
	    (attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK))
		return REEL_CLASS_CLOCK;
	bool counts_every_hit = !reel_attr_has(attr, REEL_ATTR_FREQ) && attr->sample_period == 1;
	return attr->type == PERF_TYPE_TRACEPOINT || counts_every_hit ? REEL_CLASS_TRACE : REEL_CLASS_SAMPLER;
}

bool reel_kind_has_samples(const struct reel_recording *recording, const struct reel_event *kind)
{
	REEL_EACH(part, &recording->parts)
		REEL_EACH(event, &part->input->meta->events)
			if ((*event)->kind == kind->kind && (*event)->index < part->totals.events.count &&
			    part->totals.events.items[(*event)->index].samples)
				return true;
	return false;
}

struct reel_range reel_part_coverage(const struct reel_part *part)
{
	const struct reel_tally *all = &part->totals.all;
	struct reel_range range = { all->first_time, all->first_time ? all->last_time + 1 : 0 };
	REEL_LOCAL(reel_coverage) coverage = { 0 };
	if (!reel_coverage_decode(part->input->meta, &coverage))
		return range;
	uint64_t start = coverage.range.start + part->shift, end = coverage.range.end + part->shift;
	if (!reel_time_is_real(coverage.range.start) || !reel_time_is_real(coverage.range.end) ||
	    !reel_time_is_real(start) || !reel_time_is_real(end) || end <= start)
		return range;
	return (struct reel_range){ start, end };
}

static const char *name_or_unknown(const char *comm)
{
	return comm ? comm : "[unknown]";
}

const char *reel_thread_name(const struct reel_recording *recording, const struct reel_record *record, uint32_t pid,
			     uint32_t tid)
{
	struct reel_task task;
	reel_tasks_find(reel_recording_tasks(recording, record), pid, tid, record->key, &task);
	return name_or_unknown(task.comm);
}

REEL_INLINE void start_row(struct reel_row *row, const struct reel_record *record, enum reel_row_role role)
{
	row->record = record;
	row->event = record->event;
	row->span = NULL;
	row->period = reel_sample_period(record);
	row->pid = reel_sample_pid(record);
	row->tid = reel_sample_tid(record);
	row->cpu = reel_sample_cpu(record);
	row->role = role;
}

REEL_INLINE bool has_callers(const struct reel_record *record)
{
	return record->event->attr.sample_type & (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER);
}

/** Fills in the name and the stack. False when memory runs out. */
REEL_INLINE bool resolve(struct worker *worker, const struct reel_recording *recording, struct reel_row *row)
{
	const struct reel_record *record = row->record;
	const struct reel_tasks *tasks = reel_recording_tasks(recording, record);
	const char *comm = NULL;
	if (has_callers(record)) {
		comm = reel_resolver_task(worker->resolver, tasks, record)->comm;
		row->stack = reel_stacks_add(&worker->stacks, reel_resolver_stack(worker->resolver, tasks, record));
	} else {
		row->stack = reel_stacks_add_lone(&worker->stacks,
						  reel_resolver_function(worker->resolver, tasks, record, &comm));
	}
	row->comm = name_or_unknown(comm);
	return row->stack != REEL_STACK_NONE;
}

static bool catch_up(struct worker *worker, const struct reel_recording *recording)
{
	struct reel_resolved resolved;
	for (size_t done = 0, count; done < worker->waiting_count; done += count) {
		const struct reel_record *records = &worker->waiting[done];
		count = reel_resolve_batch(worker->resolver, reel_recording_tasks(recording, records), records,
					   worker->waiting_count - done, &resolved);
		for (size_t i = 0; i < count; i++) {
			struct reel_row *row = &worker->row_batch.rows.items[worker->waiting_rows[done + i]];
			row->comm = name_or_unknown(resolved.comms[i]);
			row->stack = reel_stacks_find_lone(&worker->stacks, resolved.functions[i]);
			if (REEL_UNLIKELY(row->stack == REEL_STACK_NONE) && !resolve(worker, recording, row))
				return false;
		}
	}
	worker->waiting_count = 0;
	return true;
}

/** For a row of the batch. It is resolved by the next catch_up at the latest. */
REEL_INLINE bool resolve_soon(struct worker *worker, const struct reel_recording *recording, struct reel_row *row)
{
	if (has_callers(row->record))
		return resolve(worker, recording, row);
	worker->waiting[worker->waiting_count] = *row->record;
	worker->waiting_rows[worker->waiting_count++] = row - worker->row_batch.rows.items;
	return worker->waiting_count < REEL_RESOLVE_BATCH || catch_up(worker, recording);
}

static bool add_span(struct reel_batch *batch, struct reel_row *row)
{
	struct reel_span *span = reel_arena_alloc(&batch->arena, sizeof *span);
	if (span && reel_span_decode(row->record, span))
		row->span = span;
	return span;
}

static bool add_counters(struct worker *worker, struct reel_row row, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct reel_counter counter = reel_sample_counter(row.record, i);
		row.event = counter.event;
		row.period = counter.value;
		if (row.period && worker->walk->kinds.items[row.event->kind].is_wanted &&
		    !reel_vec_push(&worker->row_batch.rows, row))
			return false;
	}
	return true;
}

static bool add_other(struct worker *worker, const struct reel_record *record, enum reel_row_role role)
{
	struct reel_origin origin = reel_record_origin(record);
	return reel_vec_push(&worker->row_batch.rows, (struct reel_row){ .record = record,
									 .event = record->event,
									 .comm = "",
									 .pid = origin.pid,
									 .tid = origin.tid,
									 .cpu = origin.cpu,
									 .role = role });
}

REEL_INLINE bool add_rows(struct worker *worker, const struct reel_recording *recording,
			  const struct reel_record *record)
{
	if (REEL_UNLIKELY(record->type != REEL_RECORD_SAMPLE))
		return !(worker->walk->reader->roles & REEL_ROW_RECORD) || add_other(worker, record, REEL_ROW_RECORD);
	struct kind_plan plan = worker->walk->kinds.items[record->event->kind];
	size_t counters = record->event->attr.sample_type & PERF_SAMPLE_READ ? reel_sample_counter_count(record) : 0;
	if (REEL_UNLIKELY(counters && plan.role == REEL_ROW_SAMPLE && !plan.has_span)) {
		struct reel_row row;
		start_row(&row, record, REEL_ROW_SAMPLE);
		return resolve(worker, recording, &row) && add_counters(worker, row, counters);
	}
	if (!plan.is_wanted)
		return true;
	if (REEL_UNLIKELY(plan.role == REEL_ROW_FACT))
		return add_other(worker, record, REEL_ROW_FACT);
	if (!reel_vec_reserve(&worker->row_batch.rows, worker->row_batch.rows.count + 1))
		return false;
	struct reel_row *row = &worker->row_batch.rows.items[worker->row_batch.rows.count++];
	start_row(row, record, plan.role);
	return resolve_soon(worker, recording, row) && (!plan.has_span || add_span(worker->batch, row));
}

static struct worker *find_worker(struct walk *walk, unsigned thread)
{
	struct worker **slot = &walk->workers.items[thread];
	if (!*slot && (*slot = calloc(1, sizeof **slot))) {
		(*slot)->walk = walk;
		(*slot)->row_batch.thread = thread;
		(*slot)->resolver = reel_resolver_new(walk->reader->symbols);
	}
	return *slot && (*slot)->resolver ? *slot : NULL;
}

static struct reel_error *make_rows(void *context, struct reel_batch *batch)
{
	struct walk *walk = context;
	const struct reel_row_reader *reader = walk->reader;
	const struct reel_recording *recording = reader->query->recording;
	struct worker *worker = find_worker(walk, batch->thread);
	REEL_TRY_ALLOC(worker);
	worker->batch = batch;
	worker->row_batch.rows.count = worker->row_batch.text.size = 0;
	worker->row_batch.stacks = &worker->stacks;
	for (size_t i = 0; i < batch->records.count; i++) {
		reel_batch_prefetch(batch, i);
		REEL_TRY_ALLOC(add_rows(worker, recording, &batch->records.items[i]));
	}
	REEL_TRY_ALLOC(catch_up(worker, recording));
	REEL_TRY(reel_resolver_check(worker->resolver));
	return reader->prepare ? reader->prepare(reader->context, &worker->row_batch) : NULL;
}

REEL_INLINE bool share_stack(struct worker *worker, struct reel_stacks *shared, struct reel_row *row)
{
	row->stack = reel_stacks_import(shared, &worker->stacks, &worker->import, row->stack);
	return row->stack != REEL_STACK_NONE;
}

static struct reel_error *hand_over(void *context, struct reel_batch *batch)
{
	struct walk *walk = context;
	const struct reel_row_reader *reader = walk->reader;
	struct worker *worker = walk->workers.items[batch->thread];
	if (reader->stacks) {
		REEL_EACH(row, &worker->row_batch.rows)
			REEL_TRY_ALLOC(share_stack(worker, reader->stacks, row));
		worker->row_batch.stacks = reader->stacks;
	}
	return reader->take(reader->context, &worker->row_batch);
}

static bool is_companion(const struct reel_record *record, const struct reel_row *row)
{
	struct reel_span span;
	return record->type == REEL_RECORD_SAMPLE && reel_span_role(record->event) == REEL_ROLE_WAKER &&
	       reel_span_decode(record, &span) && reel_span_is_same(&span, row->span) &&
	       !strcmp(reel_span_name(record->event), reel_span_name(row->event));
}

static const struct reel_record *find_companion(const struct reel_records *records, const struct reel_row *row)
{
	size_t index = row->record - records->items;
	for (size_t distance = 1; distance <= COMPANION_REACH; distance++) {
		const size_t sides[] = { index + distance, index - distance };
		bool has_tie = false;
		for (size_t i = 0; i < REEL_COUNT(sides); i++) {
			if (sides[i] >= records->count || records->items[sides[i]].key.time != row->record->key.time)
				continue;
			if (is_companion(&records->items[sides[i]], row))
				return &records->items[sides[i]];
			has_tie = true;
		}
		if (!has_tie)
			break;
	}
	return NULL;
}

struct reel_error *reel_row_batch_waker(struct reel_row_batch *row_batch, const struct reel_row *row,
					struct reel_row *waker)
{
	struct worker *worker = REEL_CONTAINER(row_batch, struct worker, row_batch);
	const struct reel_row_reader *reader = worker->walk->reader;
	const struct reel_recording *recording = reader->query->recording;
	*waker = (struct reel_row){ .comm = "", .pid = row->span->peer_pid, .tid = row->span->peer_tid };
	if (waker->tid == REEL_NO_ID && !row->span->interrupt)
		return NULL;
	const struct reel_record *companion = find_companion(&worker->batch->records, row);
	if (!companion) {
		if (waker->tid != REEL_NO_ID)
			waker->comm = reel_thread_name(recording, row->record, waker->pid, waker->tid);
		return NULL;
	}
	start_row(waker, companion, REEL_ROW_WAKER);
	REEL_TRY_ALLOC(resolve(worker, recording, waker));
	REEL_TRY_ALLOC(!reader->stacks || share_stack(worker, reader->stacks, waker));
	if (row->span->interrupt) {
		waker->pid = waker->tid = REEL_NO_ID;
		waker->comm = "";
	}
	return reel_resolver_check(worker->resolver);
}

static struct kind_plan plan_kind(const struct reel_row_reader *reader, const struct reel_event *event)
{
	enum reel_span_role span_role = reel_span_role(event);
	struct kind_plan plan = { .role = REEL_ROW_SAMPLE, .has_span = span_role != REEL_NOT_A_SPAN };
	if (span_role == REEL_ROLE_WAKER)
		plan.role = REEL_ROW_WAKER;
	else if (reel_event_is_fact(event))
		plan.role = REEL_ROW_FACT;
	plan.is_wanted = reader->roles & plan.role && (!reader->kinds || reader->kinds[event->kind]) &&
			 reel_selector_wants(reader->query->selector, event);
	return plan;
}

struct reel_error *reel_rows_read(const struct reel_row_reader *reader)
{
	const struct reel_recording *recording = reader->query->recording;
	REEL_LOCAL(walk) walk = { .reader = reader };
	REEL_TRY_ALLOC(reel_vec_resize(&walk.workers, recording->threads));
	bool has_counters = false;
	REEL_EACH(kind, &recording->kinds) {
		REEL_TRY_ALLOC(reel_vec_push(&walk.kinds, plan_kind(reader, *kind)));
		has_counters |= !!((*kind)->attr.sample_type & PERF_SAMPLE_READ);
	}
	struct reel_pass pass = { .order = REEL_ORDER_TIME,
				  .samples_only = !(reader->roles & REEL_ROW_RECORD),
				  // A counter that is wanted can travel in the samples of an event that is not.
				  .kinds = has_counters ? NULL : reader->kinds,
				  .phase = reader->phase };
	reel_pass_add(&pass, (struct reel_stage){ .run = make_rows, .context = &walk });
	reel_pass_add(&pass, (struct reel_stage){ .run = hand_over, .context = &walk, .is_serial = true });
	return reel_query_run(reader->query, &pass);
}
