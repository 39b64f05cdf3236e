#include "analysis/timehist.h"

#include "format/task_records.h"
#include "query/overlap.h"
#include "sched/span_losses.h"
#include "sched/timehist_events.h"

/** Added to a CPU's number, this is the key of its idle task. */
#define IDLE_KEY (UINT64_C(1) << 32)

struct thread {
	uint64_t epoch;		 // The machine's, when the times below were last true.
	uint64_t in, out, ready; // When it got its CPU, left it, and became runnable; 0 if not known.
	uint64_t wait, delay;	 // Before this stay.
	uint32_t cpu;		 // Of its latest stay, plus one.
	bool is_out, is_preempted, is_own, is_new, moved;
	size_t task; // Its place in the summary, plus one. For an idle task, among the CPUs.
};

/** What one input shows. Inputs are kept apart, as nothing says that one starts where another ends. */
struct machine {
	REEL_VEC(struct reel_timehist_event) events;
	const struct reel_tasks *tasks; // Borrowed.
	bool is_per_task, has_switch_samples;
	struct reel_pid_map pids;
	struct reel_table threads; // Owned.
	struct reel_span_losses losses;
	size_t next_loss;
	uint64_t begin, blind_until, epoch;
};

struct history {
	const struct reel_query *query; // Borrowed, as are the next two.
	const struct reel_timehist_options *options;
	struct reel_timehist_summary *summary;
	REEL_VEC(struct machine) machines;
	uint64_t switches, missed_returns;
};

static void history_release(struct history *history)
{
	REEL_EACH(machine, &history->machines) {
		size_t position = 0;
		for (const struct reel_table_slot *slot; (slot = reel_table_next(&machine->threads, &position));)
			free(slot->value.pointer);
		reel_table_release(&machine->threads);
		reel_vec_release(&machine->events);
		reel_pid_map_release(&machine->pids);
		reel_span_losses_release(&machine->losses);
	}
	reel_vec_release(&history->machines);
}

static struct thread *find_thread(struct machine *machine, uint32_t tid, uint32_t cpu)
{
	union reel_value *slot = reel_table_put(&machine->threads, tid ? tid : IDLE_KEY + cpu);
	if (!slot || (!slot->pointer && !(slot->pointer = calloc(1, sizeof(struct thread)))))
		return NULL;
	struct thread *thread = slot->pointer;
	if (thread->epoch != machine->epoch)
		*thread = (struct thread){ .epoch = machine->epoch, .is_own = thread->is_own, .task = thread->task };
	return thread;
}

/** While events are being lost, each record stands alone. */
static void mind_losses(struct machine *machine, uint64_t time)
{
	const struct reel_span_loss *losses = machine->losses.stretches.items;
	for (; machine->next_loss < machine->losses.stretches.count && losses[machine->next_loss].after < time;
	     machine->next_loss++)
		machine->blind_until = REEL_MAX(machine->blind_until, losses[machine->next_loss].before);
	if (machine->blind_until) {
		machine->epoch++;
		machine->blind_until = time < machine->blind_until ? machine->blind_until : 0;
	}
}

static bool is_selected(const struct history *history, const struct reel_record *record)
{
	return record->key.time >= history->query->range.start && reel_selector_keeps(history->query->selector, record);
}

/** `comm` is the payload's field for the name, which serves if the recording has no record of the thread. */
static struct reel_timehist_name name_of(const struct machine *machine, const struct reel_record *record, uint32_t pid,
					 uint32_t tid, const struct reel_field *comm, struct reel_task *task)
{
	reel_tasks_find(machine->tasks, pid, tid, record->key, task);
	struct reel_timehist_name name = { pid == REEL_NO_ID ? task->pid : pid, tid, { 0 } };
	if (task->comm)
		name.comm = (struct reel_bytes){ (const uint8_t *)task->comm, strlen(task->comm) };
	else if (comm && !reel_field_bytes(comm, reel_sample_raw(record), &name.comm))
		name.comm = (struct reel_bytes){ 0 };
	return name;
}

static struct reel_error *sum_idle(struct reel_timehist_summary *summary, struct thread *thread,
				   const struct reel_timehist_line *line)
{
	if (!thread->task) {
		REEL_TRY_ALLOC(reel_vec_push(&summary->cpus, (struct reel_timehist_cpu){ .cpu = line->cpu }));
		thread->task = summary->cpus.count;
	}
	summary->cpus.items[thread->task - 1].idle += line->run;
	return NULL;
}

static struct reel_error *sum_stay(struct reel_timehist_summary *summary, struct thread *thread,
				   const struct reel_timehist_line *line, const struct reel_task *known)
{
	if (!thread->task) {
		REEL_TRY_ALLOC(reel_vec_resize(&summary->tasks, summary->tasks.count + 1));
		thread->task = summary->tasks.count;
	}
	struct reel_timehist_task *task = &summary->tasks.items[thread->task - 1];
	size_t length = REEL_MIN(line->task.comm.size, sizeof task->comm - 1);
	if (length)
		*(char *)mempcpy(task->comm, line->task.comm.data, length) = '\0';
	task->pid = line->task.pid;
	task->tid = line->task.tid;
	task->parent_pid = known->parent_pid;
	task->has_exited = known->exited || reel_sched_state_is_dead(line->state);
	task->switches++;
	task->migrations += thread->moved;
	task->wait_total += line->wait;
	task->delay_total += line->delay;
	task->delay_max = REEL_MAX(task->delay_max, line->delay);
	if (!thread->in)
		return NULL;
	task->run_min = task->runs++ ? REEL_MIN(task->run_min, line->run) : line->run;
	task->run_max = REEL_MAX(task->run_max, line->run);
	task->run_total += line->run;
	task->run_squares += (double)line->run * (double)line->run;
	return NULL;
}

static struct reel_error *report_stay(struct history *history, struct thread *thread, struct reel_timehist_line *line,
				      const struct reel_task *known)
{
	struct reel_timehist_summary *summary = history->summary;
	uint64_t time = line->record->key.time;
	if (thread->in) {
		line->run = time - REEL_MAX(thread->in, history->query->range.start);
		line->wait = thread->wait;
		line->delay = thread->delay;
	}
	summary->first_time = summary->first_time ? REEL_MIN(summary->first_time, time - line->run) : time - line->run;
	summary->last_time = time;
	REEL_TRY(line->task.tid ? sum_stay(summary, thread, line, known) : sum_idle(summary, thread, line));
	return history->options->line ? history->options->line(history->options->context, line) : NULL;
}

static void leave_cpu(struct history *history, struct thread *thread, uint64_t time, char state, bool is_idle)
{
	history->switches++;
	history->missed_returns += thread->is_out;
	// It is runnable from now on if it was preempted, or if it was woken while on its way to sleep.
	thread->ready = !is_idle && (state == 'R' || thread->ready) ? time : 0;
	thread->out = time;
	thread->in = 0;
	thread->is_out = true;
	thread->is_preempted = state == 'R';
	thread->moved = false;
	if (reel_sched_state_is_dead(state)) // Whoever has the tid next is another task.
		*thread = (struct thread){ .epoch = thread->epoch, .is_new = true };
}

static void take_cpu(struct thread *thread, uint64_t time, uint32_t cpu)
{
	thread->wait = thread->is_out ? time - thread->out : 0;
	thread->delay = thread->ready ? time - thread->ready : 0;
	thread->moved = thread->cpu && thread->cpu != cpu + 1;
	thread->cpu = cpu + 1;
	thread->in = time;
	thread->ready = 0;
	thread->is_out = thread->is_preempted = false;
}

/** A recorded task whose first news is that it stops has been running since its events were turned on. */
static void assume_first_stay(const struct machine *machine, struct thread *thread, uint32_t cpu)
{
	if (machine->is_per_task && !machine->epoch && !thread->in && !thread->out && !thread->is_new) {
		thread->ready = 0;
		take_cpu(thread, machine->begin, cpu);
	}
}

/** A process's recording can have other tasks' switches too, which lack their returns. */
static bool is_recorded(const struct machine *machine, const struct thread *thread, const struct reel_record *record,
			uint32_t tid)
{
	if (!machine->is_per_task || thread->is_own)
		return true;
	struct reel_task task;
	reel_tasks_find(machine->tasks, REEL_NO_ID, tid, record->key, &task);
	return tid && task.comm;
}

static struct reel_error *on_switch(struct history *history, struct machine *machine, const struct reel_record *record,
				    const struct reel_sched_fields *fields)
{
	struct reel_bytes raw = reel_sample_raw(record);
	struct reel_timehist_line line = { .record = record, .cpu = reel_sample_cpu(record) };
	uint32_t previous = reel_sched_id(fields->prev_pid, raw), kernel_next = reel_sched_id(fields->next_pid, raw);
	REEL_TRY_ALLOC(reel_pid_map_learn(&machine->pids, previous, reel_sample_tid(record)));
	uint32_t tid = reel_pid_map_local(&machine->pids, previous);
	uint32_t next = reel_pid_map_local(&machine->pids, kernel_next);
	line.state = reel_sched_state(fields, raw);
	struct thread *thread;
	if (tid != REEL_NO_ID) {
		REEL_TRY_ALLOC(thread = find_thread(machine, tid, line.cpu));
		assume_first_stay(machine, thread, line.cpu);
		if (is_recorded(machine, thread, record, tid) && is_selected(history, record)) {
			struct reel_task task;
			line.other.tid = REEL_NO_ID;
			if (history->options->next)
				line.other = name_of(machine, record, REEL_NO_ID, next, fields->next_comm, &task);
			line.task = name_of(machine, record, reel_sample_pid(record), tid, fields->prev_comm, &task);
			REEL_TRY(report_stay(history, thread, &line, &task));
		}
		leave_cpu(history, thread, record->key.time, line.state, !tid);
	}
	if (reel_sched_state_is_dead(line.state))
		reel_pid_map_forget(&machine->pids, previous);
	if (machine->is_per_task || next == REEL_NO_ID)
		return NULL;
	REEL_TRY_ALLOC(thread = find_thread(machine, next, line.cpu));
	take_cpu(thread, record->key.time, line.cpu);
	return NULL;
}

/** For a thread's last stay where no switch ends it, and for switch records that no sched_switch goes with. */
static struct reel_error *end_stay(struct history *history, struct machine *machine, struct thread *thread,
				   const struct reel_record *record, struct reel_origin origin, char state)
{
	if (is_selected(history, record)) {
		struct reel_task task;
		struct reel_timehist_line line = { .record = record, .cpu = origin.cpu, .state = state };
		line.other.tid = REEL_NO_ID;
		line.task = name_of(machine, record, origin.pid, origin.tid, NULL, &task);
		REEL_TRY(report_stay(history, thread, &line, &task));
	}
	leave_cpu(history, thread, record->key.time, state, !origin.tid);
	return NULL;
}

static struct reel_error *on_switch_record(struct history *history, struct machine *machine,
					   const struct reel_record *record)
{
	struct reel_origin origin = reel_record_origin(record);
	uint16_t misc = reel_record_misc(record);
	// Inside a pid namespace, every task outside it has the id 0.
	if (origin.tid == REEL_NO_ID || (!origin.tid && machine->has_switch_samples))
		return NULL;
	struct thread *thread = find_thread(machine, origin.tid, origin.cpu);
	REEL_TRY_ALLOC(thread);
	thread->is_own = true;
	if (!(misc & REEL_MISC_SWITCH_OUT)) {
		if (!thread->in)
			take_cpu(thread, record->key.time, origin.cpu);
		return NULL;
	}
	if (machine->has_switch_samples)
		return NULL;
	assume_first_stay(machine, thread, origin.cpu);
	return end_stay(history, machine, thread, record, origin, misc & REEL_MISC_SWITCH_PREEMPTED ? 'R' : '?');
}

static struct reel_error *on_fork(struct history *history, struct machine *machine, const struct reel_record *record)
{
	struct reel_fork_record fork;
	if (!reel_fork_decode(record, &fork) || !fork.tid || fork.misc & (REEL_MISC_FORK_NO_MAPS | REEL_MISC_RESTATED))
		return NULL;
	struct thread *thread = find_thread(machine, fork.tid, 0);
	REEL_TRY_ALLOC(thread);
	if (record->type == REEL_RECORD_FORK) {
		*thread = (struct thread){ .epoch = thread->epoch, .is_new = true };
		return NULL;
	}
	assume_first_stay(machine, thread, reel_record_origin(record).cpu);
	if (!machine->is_per_task || !thread->in)
		return NULL;
	// A task's own events end with it, before its last switch.
	struct reel_origin origin = { .pid = fork.pid, .tid = fork.tid, .cpu = thread->cpu - 1 };
	return end_stay(history, machine, thread, record, origin, 'X');
}

static struct reel_error *on_wakeup_or_move(struct history *history, struct machine *machine,
					    const struct reel_record *record, const struct reel_timehist_event *event)
{
	const struct reel_timehist_options *options = history->options;
	struct reel_bytes raw = reel_sample_raw(record);
	REEL_TRY_ALLOC(reel_pid_map_learn(&machine->pids, reel_sched_id(event->fields.common_pid, raw),
					  reel_sample_tid(record)));
	uint32_t tid = reel_pid_map_local(&machine->pids, reel_sched_id(event->fields.pid, raw));
	if (!tid || tid == REEL_NO_ID)
		return NULL;
	bool is_wakeup = event->use == REEL_USE_WAKEUP;
	if (is_wakeup) {
		struct thread *thread = find_thread(machine, tid, 0);
		REEL_TRY_ALLOC(thread);
		if (!thread->is_preempted) // That one is runnable already.
			thread->ready = record->key.time;
	}
	if (!options->line || !(is_wakeup ? options->wakeups : options->migrations) || !is_selected(history, record))
		return NULL;
	struct reel_task task;
	const struct reel_timehist_line line = {
		.kind = is_wakeup ? REEL_TIMEHIST_WAKEUP : REEL_TIMEHIST_MIGRATION,
		.record = record,
		.cpu = reel_sample_cpu(record),
		.task = name_of(machine, record, reel_sample_pid(record), reel_sample_tid(record), NULL, &task),
		.other = name_of(machine, record, REEL_NO_ID, tid, event->fields.comm, &task),
		.from_cpu = reel_sched_id(event->from_cpu, raw),
		.to_cpu = reel_sched_id(event->to_cpu, raw),
	};
	return options->line(options->context, &line);
}

static struct reel_error *on_record(struct history *history, const struct reel_record *record)
{
	struct machine *machine = &history->machines.items[record->event->input];
	const struct reel_timehist_event *event = &machine->events.items[record->event->index];
	if (!record->key.time)
		return NULL;
	if (!machine->begin && !(reel_record_misc(record) & REEL_MISC_RESTATED))
		machine->begin = record->key.time;
	mind_losses(machine, record->key.time);
	switch (record->type) {
	case REEL_RECORD_SAMPLE:
		if (event->use == REEL_USE_SWITCH)
			return on_switch(history, machine, record, &event->fields);
		return event->use ? on_wakeup_or_move(history, machine, record, event) : NULL;
	case REEL_RECORD_SWITCH:
	case REEL_RECORD_SWITCH_CPU_WIDE:
		return on_switch_record(history, machine, record);
	case REEL_RECORD_FORK:
	case REEL_RECORD_EXIT:
		return on_fork(history, machine, record);
	default:
		return NULL;
	}
}

static struct reel_error *on_batch(void *context, struct reel_batch *batch)
{
	struct history *history = context;
	for (size_t i = 0; i < batch->records.count; i++) {
		reel_batch_prefetch(batch, i);
		REEL_TRY(on_record(history, &batch->records.items[i]));
	}
	return history->options->flush ? history->options->flush(history->options->context) : NULL;
}

static struct reel_error *find_losses(void *context, struct reel_batch *batch)
{
	struct history *history = context;
	REEL_EACH(record, &batch->records) {
		struct machine *machine = &history->machines.items[record->event->input];
		REEL_TRY(reel_span_losses_see(&machine->losses, record,
					      machine->events.items[record->event->index].use));
	}
	return NULL;
}

static struct reel_error *prepare(struct history *history, bool *kinds)
{
	struct reel_recording *recording = history->query->recording;
	bool may_lack_events = false;
	REEL_TRY_ALLOC(reel_vec_resize(&history->machines, recording->parts.count));
	for (size_t i = 0; i < recording->parts.count; i++) {
		const struct reel_part *part = &recording->parts.items[i];
		struct machine *machine = &history->machines.items[i];
		machine->tasks = part->tasks;
		machine->is_per_task = part->totals.records[REEL_RECORD_SWITCH];
		may_lack_events |= part->totals.records[REEL_RECORD_LOST] > 0;
		for (size_t index = 0; index < part->input->meta->events.count; index++) {
			const struct reel_event *event = part->input->meta->events.items[index];
			REEL_TRY_ALLOC(reel_vec_push(&machine->events, reel_timehist_event_of(event)));
			enum reel_timehist_use use = reel_vec_last(&machine->events)->use;
			machine->has_switch_samples |= use == REEL_USE_SWITCH;
			may_lack_events |= use && reel_span_event_skips(event);
			kinds[event->kind] |= use && (use != REEL_USE_MIGRATION || history->options->migrations);
		}
	}
	if (!may_lack_events)
		return NULL;
	struct reel_pass pass = { .order = REEL_ORDER_TIME, .phase = "finding losses" };
	reel_pass_add(&pass, (struct reel_stage){ find_losses, history, true });
	REEL_TRY(reel_recording_run(recording, &pass));
	REEL_EACH(machine, &history->machines)
		reel_span_losses_settle(&machine->losses);
	return NULL;
}

static int compare_tasks(const void *left, const void *right)
{
	const struct reel_timehist_task *a = left, *b = right;
	return a->tid != b->tid ? REEL_COMPARE(a->tid, b->tid) : REEL_COMPARE(b->run_total, a->run_total);
}

static int compare_cpus(const void *left, const void *right)
{
	const struct reel_timehist_cpu *a = left, *b = right;
	return REEL_COMPARE(a->cpu, b->cpu);
}

static void settle(struct reel_timehist_summary *summary)
{
	reel_vec_sort(&summary->tasks, compare_tasks);
	reel_vec_sort(&summary->cpus, compare_cpus);
	size_t kept = 0; // Each input has had its own idle tasks.
	REEL_EACH(cpu, &summary->cpus) {
		if (kept && summary->cpus.items[kept - 1].cpu == cpu->cpu)
			summary->cpus.items[kept - 1].idle += cpu->idle;
		else
			summary->cpus.items[kept++] = *cpu;
	}
	summary->cpus.count = kept;
}

struct reel_error *reel_timehist_run(struct reel_query *query, const struct reel_timehist_options *options,
				     struct reel_timehist_summary *summary)
{
	struct reel_recording *recording = query->recording;
	REEL_LOCAL(history) history = { .query = query, .options = options, .summary = summary };
	REEL_LOCAL_VEC(bool) kinds = { 0 };
	REEL_TRY_ALLOC(reel_vec_resize(&kinds, recording->kinds.count));
	REEL_TRY(prepare(&history, kinds.items));

	struct reel_pass pass = {
		.order = REEL_ORDER_TIME, .range = { 0, query->range.end }, .kinds = kinds.items, .phase = "reading"
	};
	if (query->overlap)
		reel_overlap_join(query->overlap, &pass);
	reel_pass_add(&pass, (struct reel_stage){ on_batch, &history, true });
	REEL_TRY(reel_recording_run(recording, &pass));
	settle(summary);
	if (history.missed_returns > history.switches / 2)
		reel_note(
			recording->observer,
			"most times are not known, and show as 0: the recording does not tell when its threads get a CPU "
			"back; record all CPUs with -a, or add --switch-events");
	return NULL;
}

void reel_timehist_summary_release(struct reel_timehist_summary *summary)
{
	reel_vec_release(&summary->tasks);
	reel_vec_release(&summary->cpus);
}
