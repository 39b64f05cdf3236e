/* What each kind of record tells the model. */
#include "format/task_records.h"
#include "format/wait_notes.h"
#include "sched/transitions.h"

struct reel_error *reel_sched_assume_blocked(struct reel_sched *sched, const struct reel_sched_source *source,
					     uint32_t pid, uint32_t tid, char letter, const struct reel_record *record)
{
	struct reel_sched_thread *thread;
	REEL_TRY(reel_sched_thread(sched, source, pid, tid, &thread));
	thread->is_known = true;
	if (!thread->is_recorded)
		REEL_TRY(join(sched, source, thread));
	if (thread->state != REEL_SCHED_UNKNOWN || sched->now.time < sched->blind_until)
		return NULL;
	bool is_first = !thread->since && !thread->is_new && !sched->has_gaps && sched->begin;
	REEL_TRY(report(sched, &(struct reel_sched_change){ .event = REEL_SCHED_FOUND,
							    .state = REEL_SCHED_BLOCKED,
							    .thread = thread,
							    .time = is_first ? REEL_MIN(sched->begin, sched->now.time) :
									       sched->now.time,
							    .cpu = REEL_NO_ID,
							    .letter = letter,
							    .record = record,
							    .source = source }));
	thread->letter = letter;
	thread->is_assumed = true;
	return NULL;
}

/* Threads */

/** Sets *thread to NULL for a task that is not followed. */
REEL_INLINE struct reel_error *find_on_cpu(struct reel_sched *sched, const struct reel_sched_source *source,
					   uint32_t pid, uint32_t tid, uint32_t cpu, struct reel_sched_thread **thread)
{
	*thread = NULL;
	if (tid && tid != REEL_NO_ID)
		return reel_sched_thread(sched, source, pid, tid, thread);
	return !tid && sched->options.follows_idle ?
		       reel_sched_add_thread(sched, source, 0, REEL_SCHED_IDLE_KEY + cpu, thread) :
		       NULL;
}

/** Whether a thread that an event only names is worth following. */
static bool is_of_interest(const struct reel_sched *sched, const struct reel_sched_source *source, uint32_t tid)
{
	if (sched->options.follows_others || reel_table_get(&sched->threads, tid))
		return true;
	struct reel_task task;
	reel_tasks_find(source->tasks, REEL_NO_ID, tid, sched->now, &task);
	return task.comm;
}

/* Records */

static struct reel_error *on_switch(struct reel_sched *sched, const struct reel_sched_source *source,
				    const struct reel_record *record, const struct reel_sched_fields *fields)
{
	struct reel_bytes raw = reel_sample_raw(record);
	uint32_t previous = reel_sched_id(fields->prev_pid, raw), tid = reel_sample_tid(record);
	REEL_TRY_ALLOC(reel_pid_map_learn(&sched->pids, previous, tid));
	// A dying task has given its ids back, and one outside the pid namespace has the idle task's.
	if (REEL_UNLIKELY(tid == REEL_NO_ID) || !tid)
		tid = reel_pid_map_local(&sched->pids, previous);
	struct reel_sched_change change = {
		.cpu = reel_sample_cpu(record),
		.next_tid = reel_pid_map_local(&sched->pids, reel_sched_id(fields->next_pid, raw)),
		.record = record,
		.source = source,
		.fields = fields,
	};
	REEL_TRY(find_on_cpu(sched, source, reel_sample_pid(record), tid, change.cpu, &change.thread));
	if (change.thread) {
		change.letter = reel_sched_state(fields, raw);
		REEL_TRY(leave(sched, &change));
		if (REEL_UNLIKELY(reel_sched_state_is_dead(change.letter)))
			reel_pid_map_forget(&sched->pids, previous);
	}
	if (is_by_records(sched) && !sched->options.follows_others)
		return NULL;
	REEL_TRY(find_on_cpu(sched, source, REEL_NO_ID, change.next_tid, change.cpu, &change.thread));
	if (!change.thread || (is_by_records(sched) && change.thread->is_recorded))
		return NULL;
	return arrive(sched, &change);
}

static struct reel_error *on_switch_of_some_cpus(struct reel_sched *sched, const struct reel_sched_source *source,
						 const struct reel_record *record,
						 const struct reel_sched_fields *fields)
{
	sched->scope.misses_cpus = reel_sched_scope_has_cpu(&sched->scope, reel_sample_cpu(record));
	REEL_TRY(on_switch(sched, source, record, fields));
	union reel_value *last_switch = reel_table_put(&sched->last_switches, reel_sample_cpu(record));
	REEL_TRY_ALLOC(last_switch);
	last_switch->number = sched->now.time;
	return NULL;
}

static struct reel_error *on_switch_record(struct reel_sched *sched, const struct reel_sched_source *source,
					   const struct reel_record *record)
{
	struct reel_origin origin = reel_record_origin(record);
	uint16_t misc = reel_record_misc(record);
	bool is_out = misc & REEL_MISC_SWITCH_OUT;
	if (REEL_UNLIKELY(record->type == REEL_RECORD_SWITCH && !is_by_records(sched)))
		sched->scope.tasks = REEL_SCHED_SWITCHING_TASKS;
	if (REEL_UNLIKELY(sched->scope.misses_cpus) && !reel_sched_scope_has_cpu(&sched->scope, origin.cpu))
		sched->scope.misses_cpus = false;
	if (!origin.tid && source->has_switch_samples) // Inside a pid namespace, every task outside it has the id 0.
		return NULL;
	if (REEL_UNLIKELY(origin.tid == REEL_NO_ID) && is_out && origin.cpu < sched->holders.count) {
		// A dying task has given its ids back.
		const struct reel_sched_thread *holder =
			reel_table_get(&sched->threads, sched->holders.items[origin.cpu]);
		if (holder && holder->exited)
			origin.tid = holder->tid;
	}
	struct reel_sched_change change = {
		.cpu = origin.cpu, .next_tid = REEL_NO_ID, .record = record, .source = source
	};
	REEL_TRY(find_on_cpu(sched, source, origin.pid, origin.tid, origin.cpu, &change.thread));
	struct reel_sched_thread *thread = change.thread;
	if (!thread)
		return NULL;
	if (REEL_UNLIKELY(!thread->is_recorded) && !thread->exited)
		REEL_TRY(join(sched, source, thread));
	// Where there is a sched_switch too, it has come just before, and has said the same.
	if (!is_out)
		return thread->state == REEL_SCHED_RUNNING ? NULL : arrive(sched, &change);
	if (source->has_switch_samples &&
	    (is_waiting(thread) || thread->state == REEL_SCHED_DEAD || sched->now.time < sched->blind_until))
		return NULL;
	if (record->type == REEL_RECORD_SWITCH_CPU_WIDE) {
		struct reel_cursor body = reel_record_body(record);
		reel_cursor_u32(&body);
		change.next_tid = reel_cursor_u32(&body);
	}
	change.letter = (char)(misc & REEL_MISC_SWITCH_PREEMPTED ? 'R' : thread->exited ? 'X' : REEL_SCHED_SOME_SLEEP);
	return leave(sched, &change);
}

static struct reel_error *on_wake(struct reel_sched *sched, const struct reel_sched_source *source,
				  const struct reel_record *record, const struct reel_sched_reader *reader)
{
	const struct reel_sched_fields *fields = &reader->fields;
	struct reel_bytes raw = reel_sample_raw(record);
	REEL_TRY_ALLOC(
		reel_pid_map_learn(&sched->pids, reel_sched_id(fields->common_pid, raw), reel_sample_tid(record)));
	uint32_t tid = reel_pid_map_local(&sched->pids, reel_sched_id(fields->pid, raw));
	if (!tid || tid == REEL_NO_ID ||
	    (sched->scope.tasks != REEL_SCHED_ALL_TASKS && !is_of_interest(sched, source, tid)))
		return NULL;
	struct reel_sched_change change = {
		.cpu = reel_sched_id(fields->target_cpu, raw),
		.waker = reel_waker_find(record, fields, &sched->options.kernel_names, &sched->landmarks),
		.record = record,
		.source = source,
		.fields = fields,
	};
	// The last thread of a process has given its id back when it wakes the parent.
	if (REEL_UNLIKELY(reel_sample_tid(record) == REEL_NO_ID) && change.waker.kind == REEL_WAKER_TASK) {
		uint32_t waker = reel_pid_map_local(&sched->pids, reel_sched_id(fields->common_pid, raw));
		change.waker.tid = waker ? waker : REEL_NO_ID;
	}
	REEL_TRY(reel_sched_thread(sched, source, REEL_NO_ID, tid, &change.thread));
	if (REEL_UNLIKELY(reader->use == REEL_SCHED_WAKES_NEW) && change.thread->state != REEL_SCHED_RUNNING) {
		change.thread->is_new = true;
		change.thread->cpu = REEL_NO_ID;
	}
	return wake(sched, &change);
}

static struct reel_error *on_birth(struct reel_sched *sched, const struct reel_sched_source *source,
				   const struct reel_record *record, const struct reel_fork_record *fork,
				   struct reel_sched_thread *thread)
{
	const struct reel_sched_scope *scope = &sched->scope;
	const struct reel_sched_thread *parent = reel_table_get(&sched->threads, fork->parent_tid);
	// Outside a cgroup's recording, only the recorded tasks' forks are seen.
	bool is_recorded = scope->tasks == REEL_SCHED_ALL_TASKS ||
			   (scope->has_children && (!scope->is_cgroup || (parent && parent->is_recorded)));
	REEL_TRY(reel_sched_forget(sched, source, thread));
	*thread = (struct reel_sched_thread){ .tid = fork->tid,
					      .pid = fork->pid,
					      .epoch = sched->epoch,
					      .cpu = REEL_NO_ID,
					      .is_recorded = is_recorded && fork->pid != scope->excluded_pid,
					      .is_known = true,
					      .is_new = true };
	uint32_t cpu = reel_record_origin(record).cpu;
	thread->waker = (struct reel_waker){ fork->parent_pid, fork->parent_tid, cpu, REEL_WAKER_TASK };
	enum reel_sched_state state = source->has_new_wakeups ? REEL_SCHED_BLOCKED : REEL_SCHED_RUNNABLE;
	// Inside a pid namespace, tracepoints name the thread by an id that nothing has translated yet.
	if (sched->pids.differs)
		state = source->has_switch_records ? REEL_SCHED_RUNNABLE : REEL_SCHED_UNKNOWN;
	return report(sched, &(struct reel_sched_change){ .event = REEL_SCHED_BIRTH,
							  .state = state,
							  .thread = thread,
							  .time = sched->now.time,
							  .cpu = cpu,
							  .waker = thread->waker,
							  .record = record,
							  .source = source });
}

static struct reel_error *on_fork_or_exit(struct reel_sched *sched, const struct reel_sched_source *source,
					  const struct reel_record *record)
{
	struct reel_fork_record fork;
	struct reel_sched_thread *thread;
	if (!reel_fork_decode(record, &fork) || !fork.tid || fork.tid == REEL_NO_ID)
		return NULL;
	REEL_TRY(reel_sched_thread(sched, source, fork.pid, fork.tid, &thread));
	thread->is_known = true;
	if (record->type == REEL_RECORD_FORK) // Without maps, it only describes a thread that was there already.
		return fork.misc & REEL_MISC_FORK_NO_MAPS ? NULL : on_birth(sched, source, record, &fork, thread);
	thread->exited = sched->now.time;
	if (is_waiting(thread))
		REEL_TRY(reel_sched_forget(sched, source, thread));
	if (!is_by_records(sched))
		return NULL;
	// A task's own events end with it, before its last switch.
	uint32_t cpu = thread->state == REEL_SCHED_RUNNING ? thread->cpu : reel_record_origin(record).cpu;
	return leave(sched, &(struct reel_sched_change){ .thread = thread,
							 .cpu = cpu,
							 .next_tid = REEL_NO_ID,
							 .letter = 'X',
							 .record = record,
							 .source = source });
}

static struct reel_error *on_comm(struct reel_sched *sched, const struct reel_sched_source *source,
				  const struct reel_record *record)
{
	struct reel_comm_record comm;
	if (!reel_comm_decode(record, &comm))
		return NULL;
	bool is_exec = comm.misc & REEL_MISC_COMM_EXEC;
	struct reel_sched_thread *thread = reel_table_get(&sched->threads, comm.tid);
	if (is_exec)
		REEL_TRY(reel_sched_thread(sched, source, comm.pid, comm.tid, &thread));
	if (thread)
		thread->is_known = true;
	if (!thread || !is_exec)
		return NULL;
	if (is_by_records(sched) && !thread->since) { // A command's events start here.
		thread->state = REEL_SCHED_RUNNING;
		thread->since = sched->now.time;
		thread->is_assumed = true;
	}
	thread->exited = 0; // Another thread may have made the call, and has now taken over the dead leader's tid.
	return sched->scope.tasks == REEL_SCHED_DESCRIBED_TASKS && !thread->is_recorded ? join(sched, source, thread) :
											  NULL;
}

struct reel_error *reel_sched_apply(struct reel_sched *sched, const struct reel_sched_source *source,
				    const struct reel_record *record)
{
	if (REEL_LIKELY(record->type == REEL_RECORD_SAMPLE)) {
		enum reel_sched_use use = reel_sched_use_of(source, record->event);
		if (!use)
			return NULL;
		const struct reel_sched_reader *reader = &source->readers.items[record->event->index];
		struct reel_wait_note note;
		if (REEL_UNLIKELY(use == REEL_SCHED_WAIT_NOTES))
			return reel_wait_note_decode(record, &note) && note.tid && note.tid != REEL_NO_ID ?
				       reel_sched_assume_blocked(sched, source, note.pid, note.tid, note.state,
								 record) :
				       NULL;
		if (use != REEL_SCHED_SWITCHES)
			return on_wake(sched, source, record, reader);
		return (sched->scope.misses_cpus ? on_switch_of_some_cpus : on_switch)(sched, source, record,
										       &reader->fields);
	}
	if (record->type == REEL_RECORD_SWITCH || record->type == REEL_RECORD_SWITCH_CPU_WIDE)
		return on_switch_record(sched, source, record);
	if (reel_record_misc(record) & REEL_MISC_RESTATED)
		return NULL;
	if (record->type == REEL_RECORD_FORK || record->type == REEL_RECORD_EXIT)
		return on_fork_or_exit(sched, source, record);
	return record->type == REEL_RECORD_COMM ? on_comm(sched, source, record) : NULL;
}

struct reel_error *reel_sched_see(struct reel_sched *sched, const struct reel_sched_source *source,
				  const struct reel_record *record)
{
	uint64_t time = record->key.time;
	if (REEL_UNLIKELY(!time || time >= REEL_FAKE_TIME))
		return NULL;
	if (REEL_UNLIKELY(time >= sched->next_alarm))
		REEL_TRY(reel_sched_advance(sched, time));
	reel_sched_set_clock(sched, record);
	return reel_sched_apply(sched, source, record);
}
