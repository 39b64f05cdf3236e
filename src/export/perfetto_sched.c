/*
 * Perfetto wants each CPU's switches to form a chain, in which the task that leaves is the one that came last. So
 * whatever the model does not know, or the selectors leave out, is written as the idle task.
 */
#include "export/perfetto_sched.h"

#include "analysis/sched_inputs.h"
#include "export/proto.h"
#include "format/event_lookup.h"
#include "query/overlap.h"

enum { PACKET_FTRACE = 1 };
enum { BUNDLE_CPU = 1, BUNDLE_EVENT, BUNDLE_LOST };
enum { EVENT_TIME = 1, EVENT_PID = 2, EVENT_SWITCH = 4, EVENT_WAKING = 20 };
enum { PREV_COMM = 1, PREV_STATE = 4, NEXT_COMM = 5 }; // Each name is followed by a pid and a priority.
enum { WAKING_COMM = 1, WAKING_CPU = 5 };
enum { STATE_RUNNABLE = 0, STATE_SLEEPING = 1, STATE_DEAD = 0x10, USUAL_PRIO = 120 };

/** A task as an event names it. A zeroed one is the idle task. */
struct task {
	uint32_t tid, prio;
	uint8_t length;
	char comm[64];
};

/** What the trace says of a CPU. */
struct track {
	struct task task;
	uint64_t since;
};

struct thread {
	struct reel_sched_thread sched;
	uint32_t track;	 // Where the trace last had it arrive, plus one.
	bool shows_wake; // The trace has the wake-up that ended its sleep.
};

struct reel_perfetto_sched {
	const struct reel_export *job; // Borrowed, as is the next.
	struct reel_buffer *out;
	struct reel_sched_inputs inputs;
	REEL_VEC(struct track) tracks;
	bool reads_again;
	struct reel_table selected; // With reads_again, the tids of the rows.

	/** The last LEAVE, which shares one event with an ARRIVE of the same time and CPU. */
	struct {
		uint64_t time, state; // A time of 0: there is none.
		uint32_t cpu;
		struct task task;
	} leaving;
};

/** The messages that enclose an event's own, outermost first. */
struct nest {
	size_t starts[4];
};

static struct nest open_event(struct reel_buffer *out, uint64_t time, uint32_t cpu, uint32_t tid, uint32_t message)
{
	struct nest nest;
	nest.starts[0] = reel_proto_open(out, REEL_PERFETTO_PACKET);
	nest.starts[1] = reel_proto_open(out, PACKET_FTRACE);
	reel_proto_number(out, BUNDLE_CPU, cpu);
	nest.starts[2] = reel_proto_open(out, BUNDLE_EVENT);
	reel_proto_number(out, EVENT_TIME, time);
	reel_proto_number(out, EVENT_PID, tid);
	nest.starts[3] = reel_proto_open(out, message);
	return nest;
}

static void close_event(struct reel_buffer *out, struct nest nest)
{
	for (size_t i = REEL_COUNT(nest.starts); i--;)
		reel_proto_close(out, nest.starts[i]);
}

static void put_task(struct reel_buffer *out, uint32_t comm_field, const struct task *task)
{
	if (task->tid)
		reel_proto_text(out, comm_field, task->comm, task->length);
	else
		reel_proto_string(out, comm_field, "swapper");
	reel_proto_int32(out, comm_field + 1, task->tid);
	reel_proto_int32(out, comm_field + 2, task->tid ? task->prio : USUAL_PRIO);
}

/** The CPU's task leaves it in `state`. */
static void put_switch(struct reel_perfetto_sched *sched, uint64_t time, uint32_t cpu, uint64_t state,
		       const struct task *next)
{
	struct track *track = &sched->tracks.items[cpu];
	track->since = REEL_MAX(track->since, time);
	struct nest nest = open_event(sched->out, track->since, cpu, track->task.tid, EVENT_SWITCH);
	put_task(sched->out, PREV_COMM, &track->task);
	reel_proto_number(sched->out, PREV_STATE, track->task.tid ? state : STATE_RUNNABLE);
	put_task(sched->out, NEXT_COMM, next);
	close_event(sched->out, nest);
	track->task = *next;
}

static void flush_leaving(struct reel_perfetto_sched *sched, const struct task *next)
{
	if (!sched->leaving.time)
		return;
	sched->tracks.items[sched->leaving.cpu].task = sched->leaving.task; // It may have been renamed.
	put_switch(sched, sched->leaving.time, sched->leaving.cpu, sched->leaving.state, next);
	sched->leaving.time = 0;
}

static const struct task idle;

/** `prio` is the payload's field, or NULL. */
static struct task task_of(const struct reel_sched_change *change, const struct reel_field *prio)
{
	struct reel_bytes comm = reel_sched_comm(change);
	if (!comm.size) {
		struct reel_task known;
		reel_tasks_find(change->source->tasks, change->thread->pid, change->thread->tid,
				change->record ? change->record->key : (struct reel_key){ change->time, UINT64_MAX },
				&known);
		comm = (struct reel_bytes){ (const uint8_t *)known.comm, known.comm ? strlen(known.comm) : 0 };
	}
	struct task task = { .tid = change->thread->tid,
			     .prio = prio ? reel_sched_id(prio, reel_sample_raw(change->record)) : USUAL_PRIO };
	task.length = (uint8_t)REEL_MIN(comm.size, sizeof task.comm);
	if (task.length)
		memcpy(task.comm, comm.data, task.length);
	return task;
}

/** An interrupt's wake-up is written as the idle task's, which Perfetto shows as having no waker. */
static void put_wake(struct reel_perfetto_sched *sched, const struct reel_sched_change *change, uint64_t time,
		     struct reel_waker waker)
{
	bool has_sample = change->event == REEL_SCHED_WAKE && change->fields;
	struct task task = task_of(change, has_sample ? change->fields->prio : NULL);
	// One that is dated back to a switch must follow that on its CPU.
	uint32_t cpu = change->record && waker.cpu < REEL_MAX_CPUS ? waker.cpu : change->cpu;
	flush_leaving(sched, &idle);
	struct nest nest =
		open_event(sched->out, REEL_MAX(time, sched->job->query->range.start), cpu < REEL_MAX_CPUS ? cpu : 0,
			   waker.tid <= INT32_MAX ? waker.tid : 0, EVENT_WAKING);
	put_task(sched->out, WAKING_COMM, &task);
	if (change->cpu < REEL_MAX_CPUS)
		reel_proto_number(sched->out, WAKING_CPU, change->cpu);
	close_event(sched->out, nest);
	((struct thread *)change->thread)->shows_wake = true;
}

static void put_arrival(struct reel_perfetto_sched *sched, struct thread *thread, uint64_t time, uint32_t cpu,
			const struct task *task)
{
	time = REEL_MAX(time, sched->job->query->range.start);
	bool joins = sched->leaving.time == time && sched->leaving.cpu == cpu;
	flush_leaving(sched, joins ? task : &idle);
	// After a loss, the trace can still have the thread on another CPU, and another thread on this one.
	if (thread->track && thread->track != cpu + 1 && sched->tracks.items[thread->track - 1].task.tid == task->tid)
		put_switch(sched, time, thread->track - 1, STATE_RUNNABLE, &idle);
	if (sched->tracks.items[cpu].task.tid != task->tid)
		put_switch(sched, time, cpu, STATE_SLEEPING, task);
	thread->track = cpu + 1;
}

static void put_leave(struct reel_perfetto_sched *sched, const struct reel_sched_change *change)
{
	struct thread *thread = (struct thread *)change->thread;
	struct task task = task_of(change, change->fields ? change->fields->prev_prio : NULL);
	flush_leaving(sched, &idle);
	uint64_t last_switch = sched->tracks.items[change->cpu].since;
	bool has_run = thread->sched.state == REEL_SCHED_RUNNING && !thread->sched.is_assumed &&
		       last_switch <= thread->sched.since;
	if (has_run || last_switch) // A CPU's first switch needs none before it.
		put_arrival(sched, thread, has_run ? thread->sched.since : change->time, change->cpu, &task);
	uint64_t state = change->state == REEL_SCHED_DEAD     ? STATE_DEAD :
			 change->state == REEL_SCHED_RUNNABLE ? STATE_RUNNABLE :
								STATE_SLEEPING;
	if (change->fields)
		reel_field_number(change->fields->prev_state, reel_sample_raw(change->record), &state);
	sched->leaving.time = change->time;
	sched->leaving.cpu = change->cpu;
	sched->leaving.state = state;
	sched->leaving.task = task;
	thread->shows_wake = false;
}

static bool is_shown(const struct reel_perfetto_sched *sched, const struct reel_sched_change *change)
{
	const struct reel_sched *model = &sched->inputs.items[change->source->input].sched;
	const struct reel_query *query = sched->job->query;
	const struct reel_sched_thread *thread = change->thread;
	if (change->time < query->range.start || thread->tid > INT32_MAX ||
	    (sched->reads_again && !reel_selector_is_empty(query->selector) &&
	     !reel_table_find(&sched->selected, thread->tid)))
		return false;
	return model->scope.tasks != REEL_SCHED_SWITCHING_TASKS || thread->is_recorded ||
	       (change->event == REEL_SCHED_LEAVE && reel_sched_may_be_recorded(model, thread));
}

static struct reel_error *on_change(void *context, const struct reel_sched_change *change)
{
	struct reel_perfetto_sched *sched = context;
	struct thread *thread = (struct thread *)change->thread;
	const struct reel_sched_thread *known = &thread->sched;
	const struct reel_sched_source *source = change->source;
	if (!(source->has_switch_samples || source->has_switch_records) || !is_shown(sched, change))
		return NULL;
	if (change->event == REEL_SCHED_WAKE ?
		    change->is_effective :
		    change->event == REEL_SCHED_BIRTH && change->state == REEL_SCHED_RUNNABLE)
		put_wake(sched, change, change->time, change->waker);
	if ((change->event != REEL_SCHED_LEAVE && change->event != REEL_SCHED_ARRIVE) || change->cpu >= REEL_MAX_CPUS)
		return NULL;
	if (change->cpu >= sched->tracks.count)
		REEL_TRY_ALLOC(reel_vec_resize(&sched->tracks, change->cpu + 1));
	if (change->event == REEL_SCHED_LEAVE) {
		put_leave(sched, change);
		return NULL;
	}
	if (known->state == REEL_SCHED_RUNNABLE && known->waker.kind && !thread->shows_wake)
		put_wake(sched, change, known->since, known->waker);
	struct task task = task_of(change, change->fields ? change->fields->next_prio : NULL);
	put_arrival(sched, thread, change->time, change->cpu, &task);
	return NULL;
}

static struct reel_error *on_loss(void *context, const struct reel_sched_loss *loss)
{
	struct reel_buffer *out = ((struct reel_perfetto_sched *)context)->out;
	size_t packet = reel_proto_open(out, REEL_PERFETTO_PACKET), bundle = reel_proto_open(out, PACKET_FTRACE);
	reel_proto_number(out, BUNDLE_CPU, loss->cpu < REEL_MAX_CPUS ? loss->cpu : 0);
	reel_proto_number(out, BUNDLE_LOST, true);
	reel_proto_close(out, bundle);
	reel_proto_close(out, packet);
	return NULL;
}

struct reel_error *reel_perfetto_sched_new(const struct reel_export *job, struct reel_buffer *out,
					   struct reel_perfetto_sched **sched)
{
	struct reel_query *query = job->query;
	struct reel_perfetto_sched *made = *sched = calloc(1, sizeof *made);
	REEL_TRY_ALLOC(made);
	made->job = job;
	made->out = out;
	const struct reel_sched_options options = {
		.on_change = on_change, .on_loss = on_loss, .context = made, .thread_size = sizeof(struct thread)
	};
	bool is_wanted = false;
	REEL_EACH(part, &query->recording->parts) {
		const struct reel_event *switches = reel_meta_match_event(part->input->meta, "sched:sched_switch");
		is_wanted |= reel_sched_switch_recorder(part->input->meta) ||
			     (switches && reel_selector_wants(query->selector, switches));
	}
	made->reads_again = is_wanted && !query->recording->is_streaming &&
			    (!reel_selector_is_empty(query->selector) || query->range.start);
	if (made->reads_again) // A state within --time can have begun anywhere before it.
		REEL_TRY(reel_recording_scan(query->recording, REEL_ALL_TIME));
	return is_wanted ? reel_sched_inputs_open(&made->inputs, query->recording, &options) : NULL;
}

struct reel_error *reel_perfetto_sched_add(struct reel_perfetto_sched *sched, const struct reel_row *row)
{
	if (!sched->inputs.count)
		return NULL;
	if (!sched->reads_again)
		return row->event == row->record->event ? reel_sched_inputs_see(&sched->inputs, row->record) : NULL;
	if (row->role == REEL_ROW_SAMPLE || row->record->type == REEL_RECORD_SWITCH ||
	    row->record->type == REEL_RECORD_SWITCH_CPU_WIDE)
		REEL_TRY_ALLOC(reel_table_put(&sched->selected, row->tid));
	return NULL;
}

static struct reel_error *see_batch(void *context, struct reel_batch *batch)
{
	struct reel_perfetto_sched *sched = context;
	REEL_EACH(record, &batch->records)
		REEL_TRY(reel_sched_inputs_see(&sched->inputs, record));
	return reel_export_drain(sched->job, sched->out);
}

struct reel_error *reel_perfetto_sched_finish(struct reel_perfetto_sched *sched)
{
	struct reel_query *query = sched->job->query;
	if (sched->reads_again) {
		REEL_LOCAL_VEC(bool) kinds = { 0 };
		REEL_TRY_ALLOC(reel_vec_resize(&kinds, query->recording->kinds.count));
		reel_sched_inputs_want(&sched->inputs, kinds.items);
		struct reel_pass pass = { .order = REEL_ORDER_TIME,
					  .range = { 0, query->range.end },
					  .kinds = kinds.items,
					  .phase = "exporting the scheduling" };
		if (query->overlap)
			reel_overlap_join(query->overlap, &pass);
		reel_pass_add(&pass, (struct reel_stage){ see_batch, sched, true });
		REEL_TRY(reel_recording_run(query->recording, &pass));
	}
	flush_leaving(sched, &idle);
	return NULL;
}

void reel_perfetto_sched_free(struct reel_perfetto_sched *sched)
{
	if (!sched)
		return;
	reel_sched_inputs_release(&sched->inputs);
	reel_vec_release(&sched->tracks);
	reel_table_release(&sched->selected);
	free(sched);
}
