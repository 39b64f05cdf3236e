#include "spans/span_sched.h"

#include "spans/span_open.h"
#include "spans/span_stall.h"
#include "spans/span_threads.h"
#include "spans/span_waits.h"

struct sched_hook {
	struct reel_span_hook hook;
	struct reel_sched_fields fields;
	const struct reel_field *delay; // Borrowed; of a sched_stat event,
	const char *label;		// and which one it is. Static.
};

static const struct sched_hook *sched_hook_of(const struct reel_span_hook *hook)
{
	return (const struct sched_hook *)(const void *)hook;
}

static struct reel_error *on_model_event(struct reel_span_engine *engine, const struct reel_span_hook *hook,
					 const struct reel_record *record)
{
	return reel_sched_apply(&engine->sched, &hook->port->source, record);
}

/** The kernel has measured the wait. It lacks only the stack, which the thread's last switch has. */
static struct reel_error *on_stat(struct reel_span_engine *engine, const struct reel_span_hook *hook,
				  const struct reel_record *record)
{
	const struct sched_hook *stat = sched_hook_of(hook);
	struct reel_bytes raw = reel_sample_raw(record);
	struct reel_pid_map *pids = &engine->sched.pids;
	REEL_TRY_ALLOC(reel_pid_map_learn(pids, reel_sched_id(stat->fields.common_pid, raw), reel_sample_tid(record)));
	uint32_t tid = reel_pid_map_local(pids, reel_sched_id(stat->fields.pid, raw));
	struct reel_span_thread *thread = reel_table_get(&engine->sched.threads, tid);
	if (!tid || tid == REEL_NO_ID || (!thread && engine->sched.scope.tasks != REEL_SCHED_ALL_TASKS))
		return NULL;
	uint64_t delay;
	if (!thread || !thread->has_slept || !reel_sched_is_current(&engine->sched, &thread->sched) ||
	    !reel_field_number(stat->delay, raw, &delay)) {
		reel_span_count_stray_end(engine, hook->port->stat);
		return NULL;
	}
	struct reel_open_span *span = reel_span_open_wait(hook->port, hook->port->stat, thread, thread->stack_cpu);
	REEL_TRY_ALLOC(span);
	span->start = span->from = reel_sub_saturating(engine->sched.now.time, delay);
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
	struct reel_span_thread *thread = reel_table_get(&engine->sched.threads, reel_sample_tid(record));
	if (thread)
		thread->has_slept = false;
	return NULL;
}

/** For a sample that was taken while its thread was off the CPU. The stack of the switch itself comes first. */
static struct reel_error *on_wait_sample(struct reel_span_engine *engine, const struct reel_span_hook *hook,
					 const struct reel_record *record)
{
	struct reel_span_port *port = hook->port;
	REEL_TRY(reel_sched_apply(&engine->sched, &port->source, record));
	struct reel_span_thread *thread = reel_table_get(&engine->sched.threads, reel_sample_tid(record));
	if (!thread || !reel_sched_is_current(&engine->sched, &thread->sched) ||
	    record->key.time < thread->sched.since ||
	    (thread->sched.state != REEL_SCHED_BLOCKED && thread->sched.state != REEL_SCHED_RUNNABLE))
		return NULL;
	struct reel_wait_note note;
	if (port->stall && thread->sched.state == REEL_SCHED_BLOCKED && reel_wait_note_decode(record, &note))
		REEL_TRY(reel_stall_follow_note(port, thread, &note));
	if (engine->options->no_stacks)
		return NULL;
	struct reel_open_span *waits[] = { thread->offcpu, thread->cpu_wait, thread->stall };
	for (size_t i = 0; i < REEL_COUNT(waits); i++)
		if (waits[i] && !waits[i]->source.is_kept)
			REEL_TRY(reel_span_set_source(waits[i], &waits[i]->source, record));
	REEL_TRY_ALLOC(!(port->wakeup || port->cpu_wait) || thread->stack.is_kept ||
		       reel_span_source_set(&thread->stack, record, false));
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

/** Notes say who was blocked before the start, and give waits their stacks where sched_switch has none. */
static struct reel_error *bind_wait_samples(struct reel_span_port *port, struct reel_span_stacks *stacks)
{
	bool has_own_stacks = stacks->span && reel_event_has_stacks(stacks->span);
	for (size_t i = 0; i < port->meta->events.count; i++) {
		const struct reel_event *event = port->meta->events.items[i];
		bool is_wanted = !has_own_stacks && !port->engine->options->no_stacks;
		if (!reel_event_has_wait_stacks(event) || (!is_wanted && !reel_event_is_wait_note(event)))
			continue;
		port->borrows_stacks = is_wanted;
		stacks->span = has_own_stacks ? stacks->span : event;
		struct reel_span_hook *hook = i < port->hooks.count ? port->hooks.items[i] : NULL;
		while (hook && hook->run != on_wait_sample)
			hook = hook->next;
		if (!hook)
			REEL_TRY(reel_span_port_hook(port, event, sizeof *hook, on_wait_sample, &hook));
	}
	return NULL;
}

/** The hook that takes the event to the model, which all presets share; or NULL. */
static struct reel_span_hook *model_hook(const struct reel_span_port *port, const struct reel_event *event)
{
	struct reel_span_hook *hook =
		event && event->index < port->hooks.count ? port->hooks.items[event->index] : NULL;
	while (hook && hook->run != on_model_event)
		hook = hook->next;
	return hook;
}

static struct reel_error *hook_model(struct reel_span_port *port, const char *name)
{
	return model_hook(port, reel_meta_match_event(port->meta, name)) ? NULL :
									   hook_event(port, name, on_model_event, NULL);
}

static struct reel_error *bind_switches(struct reel_span_port *port, enum reel_span_flavor flavor,
					struct reel_span_stacks *stacks)
{
	static const char name[] = "sched:sched_switch";
	bool has_records = port->source.has_switch_records;
	stacks->span = reel_meta_match_event(port->meta, name);
	if (!stacks->span && has_records && flavor != REEL_SPAN_STAT)
		return NULL;
	const char *lack = flavor == REEL_SPAN_STAT ? NULL : reel_sched_lacks_returns(port->meta);
	if (lack)
		return reel_error_new(REEL_ERR_UNSUPPORTED, "the recording %s", lack);
	return hook_model(port, name);
}

static struct reel_error *bind_wakes(struct reel_span_port *port, bool is_required, struct reel_span_stacks *stacks)
{
	if (port->source.has_new_wakeups)
		REEL_TRY(hook_model(port, "sched:sched_wakeup_new"));
	const char *name = "sched:sched_waking";
	if (!reel_meta_match_event(port->meta, name) && reel_meta_match_event(port->meta, "sched:sched_wakeup"))
		name = "sched:sched_wakeup";
	if (!is_required && !port->source.has_wakeups)
		return NULL;
	REEL_TRY(hook_model(port, name));
	if (reel_meta_find_event(port->meta, REEL_SOFTIRQ_WAKING))
		REEL_TRY(hook_model(port, REEL_SOFTIRQ_WAKING));
	stacks->waker = reel_meta_match_event(port->meta, name);
	struct reel_span_hook *hook = model_hook(port, stacks->waker);
	if (hook) // For offcpu, a wake-up that is missing only hides the waker.
		hook->needs_every_hit = port->wakeup || port->cpu_wait || port->stall;
	return NULL;
}

struct reel_error *reel_span_bind_sched(struct reel_span_port *port, struct reel_span_rule *rule,
					struct reel_span_stacks *stacks)
{
	const struct reel_span_definition *definition = rule->definition;
	const struct reel_span_engine *engine = port->engine;
	bool wants_wakers = !engine->options->no_wakers || engine->sched.scope.misses_cpus;
	REEL_TRY(reel_sched_source_bind(&port->source, port->meta,
					definition->flavor == REEL_SPAN_WAKEUP ||
						definition->flavor == REEL_SPAN_STALL ||
						(definition->flavor == REEL_SPAN_OFFCPU && wants_wakers)));
	REEL_TRY(bind_switches(port, definition->flavor, stacks));
	if (definition->flavor == REEL_SPAN_STAT) {
		port->stat = rule;
		return bind_stats(port);
	}
	REEL_TRY(bind_wait_samples(port, stacks));
	if (definition->flavor == REEL_SPAN_STALL) {
		if (!reel_meta_find_event(port->meta, REEL_WAIT_EVENT))
			return reel_error_new(
				REEL_ERR_UNSUPPORTED,
				"the recording has no notes about waits, which tell a lock from a wait for work (-C leaves them out)");
		port->stall = rule;
		return bind_wakes(port, false, &(struct reel_span_stacks){ 0 });
	}
	if (definition->flavor == REEL_SPAN_OFFCPU)
		port->offcpu = rule;
	else
		*(definition->counts_preempted ? &port->cpu_wait : &port->wakeup) = rule;
	return bind_wakes(port, definition->flavor == REEL_SPAN_WAKEUP, stacks);
}
