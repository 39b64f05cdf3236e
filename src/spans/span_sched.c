#include "spans/span_sched.h"

#include "spans/span_open.h"
#include "spans/span_threads.h"

struct sched_hook {
	struct reel_span_hook hook;
	struct reel_sched_fields fields;
	const struct reel_field *delay; // Borrowed; of a sched_stat event,
	const char *label;		// and which one it is. Static.
};

/** A switch record says only that its thread was not preempted. */
#define STATE_BLOCKED '?'

static const struct sched_hook *sched_hook_of(const struct reel_span_hook *hook)
{
	return (const struct sched_hook *)(const void *)hook;
}

static void set_state(struct reel_open_span *span, char state)
{
	static const char blocked[] = "blocked";
	if (REEL_UNLIKELY(state == STATE_BLOCKED)) {
		reel_span_set_label(span, (struct reel_bytes){ (const uint8_t *)blocked, sizeof blocked - 1 });
	} else {
		span->label[0] = (uint8_t)state;
		span->label_size = state != 0;
	}
}

static struct reel_open_span *open_wait(struct reel_span_port *port, struct reel_span_rule *rule,
					struct reel_span_thread *thread, uint32_t cpu)
{
	struct reel_open_span *span = reel_span_open(port, rule, thread, cpu);
	if (span) {
		span->key[0] = thread->tid;
		span->dies_with_thread = true;
		set_state(span, thread->state);
	}
	return span;
}

/** A wake-up that came while the thread was still running counts only if the thread was already on its way to sleep. */
static struct reel_error *settle_wakeup(struct reel_span_thread *thread, bool missed_return)
{
	struct reel_open_span *span = thread->wakeup;
	if (missed_return || thread->state == 'R' || reel_sched_state_is_dead(thread->state))
		return reel_span_give_up(span);
	set_state(span, thread->state);
	return span->port->engine->options->no_stacks ? NULL : reel_span_copy_source(span, &thread->stack);
}

/** `sample` is the sched_switch, or NULL for a switch record. */
static struct reel_error *leave_cpu(struct reel_span_port *port, struct reel_span_thread *thread, uint32_t cpu,
				    char state, const struct reel_record *sample)
{
	struct reel_span_engine *engine = port->engine;
	bool missed_return = thread->where == REEL_OFF_CPU && engine->now.time >= engine->blind_until;
	bool is_foreign = engine->is_per_task && !thread->is_own;
	engine->missed_returns += missed_return && !is_foreign;
	thread->where = REEL_OFF_CPU;
	thread->state = state;
	if (sample) {
		thread->stack_cpu = cpu;
		if ((port->wakeup || port->stat) && reel_span_keeps_sources(engine))
			REEL_TRY_ALLOC(reel_span_source_set(&thread->stack, sample, engine->options->keep_sources));
	}
	if (REEL_UNLIKELY(thread->wakeup))
		REEL_TRY(settle_wakeup(thread, missed_return));
	if (REEL_UNLIKELY(thread->offcpu))
		REEL_TRY(reel_span_give_up(thread->offcpu));
	if (!port->offcpu || reel_sched_state_is_dead(state) || (thread->exited && !sample))
		return NULL;
	if (reel_span_is_blind(engine, port->offcpu, cpu)) {
		reel_span_count_blind_start(engine, port->offcpu);
		return NULL;
	}
	struct reel_open_span *span = thread->offcpu = open_wait(port, port->offcpu, thread, cpu);
	REEL_TRY_ALLOC(span);
	if (REEL_UNLIKELY(is_foreign || thread->exited))
		span->visibility = is_foreign ? REEL_MUTED : REEL_TENTATIVE;
	if (sample)
		return reel_span_set_source(span, &span->source, sample);
	span->approximate = !port->has_switch_samples;
	return span->approximate ? reel_span_copy_source(span, &thread->stack) : NULL;
}

/** A thread whose first news is that it gets a CPU has been waiting since before the recording. */
static struct reel_error *end_first_wait(struct reel_span_port *port, struct reel_span_thread *thread, uint32_t cpu,
					 const struct reel_record *record)
{
	struct reel_span_engine *engine = port->engine;
	if (thread->is_new && thread->where == REEL_UNSEEN)
		return NULL;
	if (thread->where != REEL_UNSEEN || !thread->is_known || engine->has_gaps ||
	    engine->now.time <= engine->begin) {
		reel_span_count_stray_end(engine, port->offcpu);
		return NULL;
	}
	struct reel_open_span *span = open_wait(port, port->offcpu, thread, cpu);
	REEL_TRY_ALLOC(span);
	span->start = span->from = engine->begin;
	span->open_start = true;
	return reel_span_close(span, record);
}

static struct reel_error *take_cpu(struct reel_span_port *port, struct reel_span_thread *thread, uint32_t cpu,
				   const struct reel_record *record)
{
	if (REEL_LIKELY(thread->offcpu))
		REEL_TRY(reel_span_close(thread->offcpu, record));
	else if (port->offcpu)
		REEL_TRY(end_first_wait(port, thread, cpu, record));
	if (thread->wakeup) {
		thread->wakeup->cpu = cpu;
		REEL_TRY(reel_span_close(thread->wakeup, record));
	} else if (port->wakeup && thread->state != 'R' && !(thread->is_new && thread->where == REEL_UNSEEN)) {
		reel_span_count_stray_end(port->engine, port->wakeup);
	}
	thread->where = REEL_ON_CPU;
	return NULL;
}

static struct reel_error *on_switch(struct reel_span_engine *engine, const struct reel_span_hook *hook,
				    const struct reel_record *record)
{
	const struct reel_sched_fields *fields = &sched_hook_of(hook)->fields;
	struct reel_bytes raw = reel_sample_raw(record);
	uint32_t tid = reel_sample_tid(record), cpu = reel_sample_cpu(record);
	uint32_t previous = reel_sched_id(fields->prev_pid, raw);
	REEL_TRY_ALLOC(reel_pid_map_learn(&engine->pids, previous, tid));
	if (REEL_UNLIKELY(tid == REEL_NO_ID)) // It is dying, and has given its ids back.
		tid = reel_pid_map_local(&engine->pids, previous);
	if (tid && tid != REEL_NO_ID) {
		struct reel_span_thread *thread = reel_span_thread_get(hook->port, reel_sample_pid(record), tid);
		REEL_TRY_ALLOC(thread);
		char state = reel_sched_state(fields, raw);
		REEL_TRY(leave_cpu(hook->port, thread, cpu, state, record));
		if (REEL_UNLIKELY(reel_sched_state_is_dead(state))) {
			reel_pid_map_forget(&engine->pids, previous);
			thread->exited = engine->now.time;
			thread->where = REEL_UNSEEN;
			thread->is_new = true; // Whoever has the tid next will be.
		}
	}
	uint32_t next = reel_pid_map_local(&engine->pids, reel_sched_id(fields->next_pid, raw));
	if (engine->is_per_task || !next || next == REEL_NO_ID)
		return NULL;
	struct reel_span_thread *thread = reel_span_thread_get(hook->port, REEL_NO_ID, next);
	REEL_TRY_ALLOC(thread);
	return take_cpu(hook->port, thread, cpu, record);
}

struct reel_error *reel_span_follow_switch(struct reel_span_port *port, const struct reel_record *record)
{
	struct reel_origin origin = reel_record_origin(record);
	if ((!port->offcpu && !port->wakeup) || !origin.tid || origin.tid == REEL_NO_ID)
		return NULL;
	struct reel_span_thread *thread = reel_span_thread_get(port, origin.pid, origin.tid);
	REEL_TRY_ALLOC(thread);
	if (!thread->is_own) {
		port->engine->is_per_task |= record->type == REEL_RECORD_SWITCH;
		thread->is_own = true;
		if (thread->offcpu && thread->offcpu->visibility == REEL_MUTED)
			thread->offcpu->visibility = REEL_SHOWN;
		if (thread->wakeup && thread->wakeup->visibility == REEL_MUTED)
			thread->wakeup->visibility = REEL_TENTATIVE;
	}
	// Where there is a sched_switch too, it has come just before, and has said the same.
	uint16_t misc = reel_record_misc(record);
	if (!(misc & REEL_MISC_SWITCH_OUT))
		return thread->where == REEL_ON_CPU ? NULL : take_cpu(port, thread, origin.cpu, record);
	if (port->has_switch_samples && (thread->where == REEL_OFF_CPU || thread->exited))
		return NULL;
	return leave_cpu(port, thread, origin.cpu, misc & REEL_MISC_SWITCH_PREEMPTED ? 'R' : STATE_BLOCKED, NULL);
}

/** Sets *thread to the one that the payload's `pid` names, or NULL if that is not one of the recording's. */
static struct reel_error *find_subject(const struct reel_span_hook *hook, const struct reel_record *record,
				       struct reel_bytes raw, struct reel_span_thread **thread)
{
	const struct reel_sched_fields *fields = &sched_hook_of(hook)->fields;
	struct reel_span_engine *engine = hook->port->engine;
	*thread = NULL;
	REEL_TRY_ALLOC(
		reel_pid_map_learn(&engine->pids, reel_sched_id(fields->common_pid, raw), reel_sample_tid(record)));
	uint32_t tid = reel_pid_map_local(&engine->pids, reel_sched_id(fields->pid, raw));
	if (!tid || tid == REEL_NO_ID)
		return NULL;
	if (engine->is_per_task && !reel_table_get(&engine->threads, tid)) {
		struct reel_task task;
		reel_tasks_find(hook->port->tasks, REEL_NO_ID, tid, engine->now, &task);
		if (!task.comm)
			return NULL;
	}
	REEL_TRY_ALLOC(*thread = reel_span_thread_get(hook->port, REEL_NO_ID, tid));
	return NULL;
}

static struct reel_error *set_waker(struct reel_open_span *span, const struct reel_record *record, bool by_interrupt)
{
	span->waker_pid = reel_sample_pid(record);
	span->waker_tid = reel_sample_tid(record);
	span->waker_cpu = reel_sample_cpu(record);
	span->woken_by_interrupt = by_interrupt;
	if (!span->port->outlets.items[span->rule->index].waker)
		return NULL;
	REEL_TRY(reel_span_set_source(span, &span->waker, record));
	span->waker.is_stale = by_interrupt; // The interrupted program had no part in it.
	return NULL;
}

static struct reel_error *on_wake(struct reel_span_engine *engine, const struct reel_span_hook *hook,
				  const struct reel_record *record)
{
	struct reel_span_port *port = hook->port;
	struct reel_bytes raw = reel_sample_raw(record);
	struct reel_span_thread *thread;
	REEL_TRY(find_subject(hook, record, raw, &thread));
	if (!thread)
		return NULL;
	bool by_interrupt = reel_sched_in_interrupt(&sched_hook_of(hook)->fields, raw);
	if (thread->offcpu)
		REEL_TRY(set_waker(thread->offcpu, record, by_interrupt));
	if (!port->wakeup)
		return NULL;
	if (REEL_UNLIKELY(thread->wakeup))
		REEL_TRY(reel_span_give_up(thread->wakeup));
	if (reel_span_is_blind(engine, port->wakeup, REEL_NO_ID)) {
		reel_span_count_blind_start(engine, port->wakeup);
		return NULL;
	}
	struct reel_open_span *span = thread->wakeup = open_wait(port, port->wakeup, thread, reel_sample_cpu(record));
	REEL_TRY_ALLOC(span);
	if (engine->is_per_task && !thread->is_own)
		span->visibility = REEL_MUTED;
	else if (thread->where != REEL_OFF_CPU)
		span->visibility = REEL_TENTATIVE;
	if (engine->options->keep_sources)
		REEL_TRY(reel_span_set_source(span, &span->source, record));
	else if (!engine->options->no_stacks)
		REEL_TRY(reel_span_copy_source(span, &thread->stack));
	return set_waker(span, record, by_interrupt);
}

/** The kernel has measured the wait. It lacks only the stack, which the thread's last switch has. */
static struct reel_error *on_stat(struct reel_span_engine *engine, const struct reel_span_hook *hook,
				  const struct reel_record *record)
{
	const struct sched_hook *stat = sched_hook_of(hook);
	struct reel_bytes raw = reel_sample_raw(record);
	struct reel_span_thread *thread;
	uint64_t delay;
	REEL_TRY(find_subject(hook, record, raw, &thread));
	if (!thread)
		return NULL;
	if (!thread->state || engine->now.time < engine->blind_until || !reel_field_number(stat->delay, raw, &delay)) {
		reel_span_count_stray_end(engine, hook->port->stat);
		return NULL;
	}
	struct reel_open_span *span = open_wait(hook->port, hook->port->stat, thread, thread->stack_cpu);
	REEL_TRY_ALLOC(span);
	span->start = span->from = reel_sub_saturating(engine->now.time, delay);
	span->key[1] = (uint8_t)stat->label[0]; // Waiting for I/O is also being blocked, from the same start.
	reel_span_set_label(span, (struct reel_bytes){ (const uint8_t *)stat->label, strlen(stat->label) });
	REEL_TRY(reel_span_copy_source(span, &thread->stack));
	return reel_span_close(span, record);
}

/** From here on the thread runs kernel code only, which has nothing to do with where it last slept. */
static struct reel_error *on_process_exit(struct reel_span_engine *engine, const struct reel_span_hook *hook,
					  const struct reel_record *record)
{
	(void)hook;
	struct reel_span_thread *thread = reel_table_get(&engine->threads, reel_sample_tid(record));
	if (thread)
		thread->state = 0;
	return NULL;
}

static struct reel_error *on_any_sample(struct reel_span_engine *engine, const struct reel_span_hook *hook,
					const struct reel_record *record)
{
	(void)engine;
	struct reel_span_thread *thread =
		reel_span_thread_get(hook->port, reel_sample_pid(record), reel_sample_tid(record));
	REEL_TRY_ALLOC(thread && reel_span_source_set(&thread->stack, record, false));
	return NULL;
}

/** `stat` is the label of a sched_stat event, or NULL. */
static struct reel_error *hook_event(struct reel_span_port *port, const char *name, reel_span_hook_fn *run,
				     const char *stat)
{
	const struct reel_event *event;
	struct reel_sched_fields fields;
	REEL_TRY(reel_span_port_event(port, name, &event));
	if (!reel_sched_fields_find(event, &fields))
		return reel_error_new(REEL_ERR_UNSUPPORTED, "the samples of %s lack their fields", name);
	const struct reel_field *delay = reel_tracepoint_field(event->tracepoint, "delay");
	if (stat && !delay)
		return reel_error_new(REEL_ERR_UNSUPPORTED, "%s has no field 'delay'", name);
	struct reel_span_hook *hook;
	REEL_TRY(reel_span_port_hook(port, event, sizeof(struct sched_hook), run, &hook));
	hook->needs_every_hit = true;
	hook->ignores_own_thread = !fields.next_pid;
	hook->subject = fields.next_pid ? fields.next_pid : fields.pid;
	*(struct sched_hook *)(void *)hook = (struct sched_hook){ *hook, fields, delay, stat };
	if (run == on_wake)
		port->wakes = hook;
	return NULL;
}

static struct reel_error *bind_stats(struct reel_span_port *port)
{
	static const char prefix[] = "sched:sched_stat_";
	static const char *const names[] = { "sched:sched_stat_sleep", "sched:sched_stat_wait",
					     "sched:sched_stat_blocked", "sched:sched_stat_iowait" };
	bool has_some = false;
	for (size_t i = 0; i < REEL_COUNT(names); i++) {
		if (!reel_meta_match_event(port->meta, names[i]))
			continue;
		REEL_TRY(hook_event(port, names[i], on_stat, names[i] + strlen(prefix)));
		has_some = true;
	}
	if (!has_some)
		return reel_error_new(REEL_ERR_UNSUPPORTED,
				      "the recording lacks %s and its kin (--span offcpu does without them)", names[0]);
	if (reel_meta_match_event(port->meta, "sched:sched_process_exit"))
		return hook_event(port, "sched:sched_process_exit", on_process_exit, NULL);
	return NULL;
}

/** Without sched_switch, the best guess at where a thread blocked is where it was last seen. */
static struct reel_error *bind_approximate_stacks(struct reel_span_port *port, struct reel_span_stacks *stacks)
{
	for (size_t i = 0; i < port->meta->events.count; i++) {
		const struct reel_event *event = port->meta->events.items[i];
		struct reel_span_hook *hook;
		if (!reel_event_is_real(event))
			continue;
		if (!stacks->span || (reel_event_has_stacks(event) && !reel_event_has_stacks(stacks->span)))
			stacks->span = event;
		if (!port->engine->options->no_stacks)
			REEL_TRY(reel_span_port_hook(port, event, sizeof *hook, on_any_sample, &hook));
	}
	return NULL;
}

static bool has_switch_records(const struct reel_meta *meta)
{
	for (size_t i = 0; i < meta->events.count; i++)
		if (reel_attr_has(&meta->events.items[i]->attr, REEL_ATTR_CONTEXT_SWITCH))
			return true;
	return false;
}

static struct reel_error *bind_switches(struct reel_span_port *port, enum reel_span_flavor flavor,
					struct reel_span_stacks *stacks)
{
	static const char name[] = "sched:sched_switch";
	bool has_records = has_switch_records(port->meta);
	stacks->span = reel_meta_match_event(port->meta, name);
	if (!stacks->span && has_records && flavor != REEL_SPAN_STAT)
		return flavor == REEL_SPAN_OFFCPU ? bind_approximate_stacks(port, stacks) : NULL;
	if (stacks->span && reel_attr_has(&stacks->span->attr, REEL_ATTR_ENABLE_ON_EXEC) && !has_records &&
	    flavor != REEL_SPAN_STAT)
		return reel_error_new(REEL_ERR_UNSUPPORTED,
				      "the recording is of one command and lacks switch records (perf's "
				      "--switch-events), so it does not tell when a thread gets a CPU back");
	if (!port->has_switch_samples)
		REEL_TRY(hook_event(port, name, on_switch, NULL));
	port->has_switch_samples = true;
	return NULL;
}

static struct reel_error *bind_wakes(struct reel_span_port *port, bool is_required, struct reel_span_stacks *stacks)
{
	const char *name = "sched:sched_waking";
	if (!reel_meta_match_event(port->meta, name) && reel_meta_match_event(port->meta, "sched:sched_wakeup"))
		name = "sched:sched_wakeup";
	struct reel_sched_fields fields;
	const struct reel_event *event = reel_meta_match_event(port->meta, name);
	if (!is_required && (port->engine->options->no_wakers || !event || !reel_sched_fields_find(event, &fields)))
		return NULL;
	if (!port->wakes)
		REEL_TRY(hook_event(port, name, on_wake, NULL));
	if (port->wakes) // For offcpu, a wake-up that is missing only hides the waker.
		port->wakes->needs_every_hit = port->wakeup;
	stacks->waker = event;
	return NULL;
}

struct reel_error *reel_span_bind_sched(struct reel_span_port *port, struct reel_span_rule *rule,
					struct reel_span_stacks *stacks)
{
	enum reel_span_flavor flavor = rule->definition->flavor;
	REEL_TRY(bind_switches(port, flavor, stacks));
	if (flavor == REEL_SPAN_STAT) {
		port->stat = rule;
		return bind_stats(port);
	}
	*(flavor == REEL_SPAN_OFFCPU ? &port->offcpu : &port->wakeup) = rule;
	return bind_wakes(port, flavor == REEL_SPAN_WAKEUP, stacks);
}
