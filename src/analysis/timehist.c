#include "analysis/timehist.h"

#include "analysis/sched_inputs.h"
#include "format/event_lookup.h"
#include "query/overlap.h"

/** What the model's thread has done since its last line. Times that are not known are 0. */
struct thread {
	struct reel_sched_thread sched;
	uint64_t in, out;     // When it got its CPU, and when it last left one.
	uint64_t wait, delay; // Before this stay.
	bool moved;
	size_t task; // Its place in the summary, plus one. For an idle task, among the CPUs.
};

struct history {
	const struct reel_query *query; // Borrowed, as are the next two.
	const struct reel_timehist_options *options;
	struct reel_timehist_summary *summary;
	struct reel_sched_inputs inputs;
	uint64_t switches;
};

static void history_release(struct history *history)
{
	reel_sched_inputs_release(&history->inputs);
}

static bool is_selected(const struct history *history, const struct reel_record *record)
{
	return record->key.time >= history->query->range.start && reel_selector_keeps(history->query->selector, record);
}

/** `comm` is the payload's field for the name, which serves if the recording has no record of the thread. */
static struct reel_timehist_name name_of(const struct reel_sched_source *source, const struct reel_record *record,
					 uint32_t pid, uint32_t tid, const struct reel_field *comm,
					 struct reel_task *task)
{
	reel_tasks_find(source->tasks, pid, tid, record->key, task);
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
	if (line->delay > task->delay_max) {
		task->delay_max = line->delay;
		task->delay_max_end = thread->in;
	}
	if (!thread->in)
		return NULL;
	task->run_min = task->runs++ ? REEL_MIN(task->run_min, line->run) : line->run;
	task->run_max = REEL_MAX(task->run_max, line->run);
	task->run_total += line->run;
	task->run_squares += (double)line->run * (double)line->run;
	return NULL;
}

static struct reel_error *report_stay(struct history *history, struct thread *thread,
				      const struct reel_sched_change *change)
{
	const struct reel_record *record = change->record;
	const struct reel_sched_fields *fields = change->fields;
	struct reel_timehist_summary *summary = history->summary;
	struct reel_timehist_line line = { .record = record, .cpu = change->cpu, .state = change->letter };
	struct reel_task task;
	line.other.tid = REEL_NO_ID;
	if (history->options->next && fields)
		line.other = name_of(change->source, record, REEL_NO_ID, change->next_tid, fields->next_comm, &task);
	line.task = name_of(change->source, record, thread->sched.pid, thread->sched.tid,
			    fields ? fields->prev_comm : NULL, &task);
	if (thread->in) {
		line.run = reel_sub_saturating(change->time, REEL_MAX(thread->in, history->query->range.start));
		line.wait = thread->wait;
		line.delay = thread->delay;
	}
	uint64_t start = change->time - line.run;
	summary->first_time = summary->first_time ? REEL_MIN(summary->first_time, start) : start;
	summary->last_time = change->time;
	REEL_TRY(line.task.tid ? sum_stay(summary, thread, &line, &task) : sum_idle(summary, thread, &line));
	return history->options->line ? history->options->line(history->options->context, &line) : NULL;
}

static struct reel_error *end_stay(struct history *history, struct thread *thread,
				   const struct reel_sched_change *change)
{
	const struct reel_sched_thread *known = &thread->sched;
	const struct reel_sched *sched = &history->inputs.items[change->source->input].sched;
	if (sched->scope.tasks == REEL_SCHED_SWITCHING_TASKS && !thread->in && known->state == REEL_SCHED_RUNNING)
		thread->in = known->since;
	if (reel_sched_may_be_recorded(sched, known) && is_selected(history, change->record))
		REEL_TRY(report_stay(history, thread, change));
	history->switches++;
	bool is_dead = change->state == REEL_SCHED_DEAD; // Whoever has the tid next is another task.
	*thread = (struct thread){ *known, .out = is_dead ? 0 : change->time, .task = is_dead ? 0 : thread->task };
	return NULL;
}

static void begin_stay(struct thread *thread, const struct reel_sched_change *change)
{
	const struct reel_sched_thread *known = &thread->sched;
	bool was_runnable = known->state == REEL_SCHED_RUNNABLE && !known->is_assumed && known->tid;
	thread->delay = was_runnable ? change->time - known->since : 0;
	thread->wait = thread->out ? change->time - thread->out : 0;
	thread->moved = thread->out && known->cpu != change->cpu;
	thread->in = change->time;
}

/** A wake-up or a migration of `tid`, by the sample's task. */
static struct reel_error *report_deed(struct history *history, const struct reel_sched_source *source,
				      struct reel_timehist_line line, uint32_t tid, const struct reel_field *comm)
{
	const struct reel_record *record = line.record;
	if (!history->options->line || !is_selected(history, record))
		return NULL;
	struct reel_task task;
	line.cpu = reel_sample_cpu(record);
	line.task = name_of(source, record, reel_sample_pid(record), reel_sample_tid(record), NULL, &task);
	line.other = name_of(source, record, REEL_NO_ID, tid, comm, &task);
	return history->options->line(history->options->context, &line);
}

static struct reel_error *on_change(void *context, const struct reel_sched_change *change)
{
	struct history *history = context;
	struct thread *thread = (struct thread *)change->thread;
	if (change->event == REEL_SCHED_LEAVE)
		return end_stay(history, thread, change);
	if (change->event == REEL_SCHED_WAKE && change->record && history->options->wakeups)
		return report_deed(
			history, change->source,
			(struct reel_timehist_line){ .kind = REEL_TIMEHIST_WAKEUP, .record = change->record },
			thread->sched.tid, change->fields->comm);
	if (change->event == REEL_SCHED_ARRIVE)
		begin_stay(thread, change);
	else if (change->event == REEL_SCHED_FORGET || change->event == REEL_SCHED_BIRTH)
		*thread =
			(struct thread){ thread->sched, .task = change->event == REEL_SCHED_BIRTH ? 0 : thread->task };
	return NULL;
}

static bool is_migration(const struct reel_event *event)
{
	return event->tracepoint && reel_event_matches(event, "sched:sched_migrate_task") && reel_event_is_real(event);
}

static struct reel_error *on_migration(struct history *history, const struct reel_record *record)
{
	struct reel_sched_input *input = &history->inputs.items[record->event->input];
	const struct reel_tracepoint *tracepoint = record->event->tracepoint;
	struct reel_bytes raw = reel_sample_raw(record);
	uint32_t tid =
		reel_pid_map_local(&input->sched.pids, reel_sched_id(reel_tracepoint_field(tracepoint, "pid"), raw));
	const struct reel_timehist_line line = {
		.kind = REEL_TIMEHIST_MIGRATION,
		.record = record,
		.from_cpu = reel_sched_id(reel_tracepoint_field(tracepoint, "orig_cpu"), raw),
		.to_cpu = reel_sched_id(reel_tracepoint_field(tracepoint, "dest_cpu"), raw),
	};
	if (!tid || tid == REEL_NO_ID)
		return NULL;
	return report_deed(history, &input->source, line, tid, reel_tracepoint_field(tracepoint, "comm"));
}

static struct reel_error *on_batch(void *context, struct reel_batch *batch)
{
	struct history *history = context;
	for (size_t i = 0; i < batch->records.count; i++) {
		const struct reel_record *record = &batch->records.items[i];
		reel_sched_inputs_prefetch(&history->inputs, batch, i);
		REEL_TRY(reel_sched_inputs_see(&history->inputs, record));
		if (history->options->migrations && record->type == REEL_RECORD_SAMPLE && is_migration(record->event))
			REEL_TRY(on_migration(history, record));
	}
	return history->options->flush ? history->options->flush(history->options->context) : NULL;
}

static struct reel_error *check_events(const struct reel_recording *recording)
{
	REEL_EACH(part, &recording->parts) {
		const struct reel_meta *meta = part->input->meta;
		const struct reel_event *switches = reel_meta_match_event(meta, "sched:sched_switch");
		struct reel_sched_fields fields;
		const char *lack = reel_sched_lacks_returns(meta);
		if (!reel_sched_switch_recorder(meta) && !(switches && reel_sched_fields_find(switches, &fields)))
			lack = "lacks sched:sched_switch";
		if (lack)
			return reel_error_new(REEL_ERR_UNSUPPORTED,
					      "%s %s; record with: perfreel record --span wakeup -- COMMAND, or: "
					      "perfreel record -a -e sched:sched_switch,sched:sched_waking",
					      part->input->path, lack);
	}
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
	REEL_TRY(reel_sched_inputs_open(&history.inputs, recording,
					&(struct reel_sched_options){ .on_change = on_change,
								      .context = &history,
								      .thread_size = sizeof(struct thread),
								      .follows_idle = true,
								      .follows_others = options->wakeups }));
	reel_sched_inputs_want(&history.inputs, kinds.items);
	for (size_t kind = 0; options->migrations && kind < kinds.count; kind++)
		kinds.items[kind] |= is_migration(recording->kinds.items[kind]);

	struct reel_pass pass = {
		.order = REEL_ORDER_TIME, .range = { 0, query->range.end }, .kinds = kinds.items, .phase = "reading"
	};
	if (query->overlap)
		reel_overlap_join(query->overlap, &pass);
	reel_pass_add(&pass, (struct reel_stage){ on_batch, &history, true });
	REEL_TRY(reel_recording_run(recording, &pass));
	settle(summary);
	uint64_t missed_returns = 0;
	REEL_EACH(input, &history.inputs)
		missed_returns += input->sched.missed_returns;
	if (missed_returns > history.switches / 2)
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

/* A wait within --time can have begun anywhere before it, so an index must not shorten the scan. */
struct reel_error *reel_timehist_scan(struct reel_recording *recording)
{
	REEL_TRY(check_events(recording));
	return reel_recording_scan(recording, REEL_ALL_TIME);
}
