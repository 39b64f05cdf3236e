/* How a thread's state changes, whichever record tells of it. Only records.c includes it, to inline it. */
#pragma once

#include "sched/model.h"

static inline bool is_waiting(const struct reel_sched_thread *thread)
{
	return thread->state == REEL_SCHED_RUNNABLE || thread->state == REEL_SCHED_BLOCKED;
}

static inline bool is_by_records(const struct reel_sched *sched)
{
	return sched->scope.tasks == REEL_SCHED_SWITCHING_TASKS;
}

/** A thread that runs without a switch record has then been moved out of the cgroup. */
static inline bool is_of_cgroup(const struct reel_sched *sched)
{
	return sched->scope.is_cgroup && is_by_records(sched) && !sched->scope.misses_cpus;
}

REEL_INLINE struct reel_error *report(struct reel_sched *sched, const struct reel_sched_change *change)
{
	struct reel_sched_thread *thread = change->thread;
	REEL_TRY(sched->options.on_change(sched->options.context, change));
	thread->state = (uint8_t)change->state;
	thread->since = change->time;
	thread->is_assumed = false;
	return NULL;
}

/**
 * The first news of a thread tells the state that it has had since the start, unless events may have been missed. In
 * a cgroup, the thread may have joined later.
 */
static inline void assume(const struct reel_sched *sched, struct reel_sched_thread *thread, enum reel_sched_state state)
{
	const struct reel_sched_options *options = &sched->options;
	uint64_t start = REEL_MAX(sched->begin, sched->blind_until);
	bool is_followed = thread->is_known || (options->follows_others && !is_by_records(sched));
	if (thread->since || thread->is_new || !is_followed || (sched->has_gaps && !options->assumes_after_loss) ||
	    sched->scope.misses_cpus || sched->scope.is_cgroup || !sched->begin || sched->now.time < start)
		return;
	thread->state = (uint8_t)state;
	thread->since = start;
	thread->is_assumed = true;
}

REEL_INLINE struct reel_error *set_holder(struct reel_sched *sched, uint32_t cpu, uint32_t tid)
{
	if (REEL_UNLIKELY(cpu >= sched->holders.count)) {
		if (cpu >= REEL_MAX_CPUS)
			return NULL;
		REEL_TRY_ALLOC(reel_vec_resize(&sched->holders, cpu + 1));
	}
	sched->holders.items[cpu] = tid;
	return NULL;
}

/** For a thread that leaves a CPU although it was not known to be running. */
static inline struct reel_error *reconcile_leave(struct reel_sched *sched, const struct reel_sched_change *change)
{
	struct reel_sched_thread *thread = change->thread;
	if (thread->state == REEL_SCHED_RUNNABLE && !thread->letter && !thread->is_new) {
		// Its first news was a wake-up, which has overtaken this switch.
		thread->state = REEL_SCHED_RUNNING;
		thread->is_woken_early = true;
	} else if (is_waiting(thread)) {
		if (is_of_cgroup(sched) && change->fields)
			return reel_sched_dismiss(sched, change->source, thread);
		sched->missed_returns += thread->is_recorded;
		return reel_sched_forget(sched, change->source, thread);
	} else {
		assume(sched, thread, REEL_SCHED_RUNNING);
	}
	return NULL;
}

/** The caller has filled in the thread, the CPU, the letter, the next thread and where the news comes from. */
REEL_INLINE struct reel_error *leave(struct reel_sched *sched, struct reel_sched_change *change)
{
	struct reel_sched_thread *thread = change->thread;
	bool is_dead = reel_sched_state_is_dead(change->letter);
	if (REEL_UNLIKELY(thread->state != REEL_SCHED_RUNNING)) {
		if (is_dead && thread->state == REEL_SCHED_DEAD)
			return NULL;
		REEL_TRY(reconcile_leave(sched, change));
	}
	change->event = REEL_SCHED_LEAVE;
	change->time = sched->now.time;
	change->state = change->letter == 'R' ? REEL_SCHED_RUNNABLE : is_dead ? REEL_SCHED_DEAD : REEL_SCHED_BLOCKED;
	REEL_TRY(report(sched, change));
	thread->letter = change->letter;
	thread->cpu = change->cpu;
	thread->is_woken_early &= change->state == REEL_SCHED_BLOCKED;
	if (!thread->is_woken_early)
		thread->waker = REEL_NO_WAKER;
	if (REEL_UNLIKELY(is_dead)) {
		thread->exited = change->time;
		thread->is_recorded &= !is_by_records(sched);
	}
	return set_holder(sched, change->cpu, 0);
}

/** For a thread that gets a CPU although no wake-up was seen to end its sleep. */
static inline struct reel_error *reconcile_arrival(struct reel_sched *sched, const struct reel_sched_change *change)
{
	struct reel_sched_thread *thread = change->thread;
	if (thread->state == REEL_SCHED_UNKNOWN) {
		bool sees_wakeups = change->source->has_wakeups && !is_by_records(sched);
		assume(sched, thread, sees_wakeups ? REEL_SCHED_RUNNABLE : REEL_SCHED_BLOCKED);
	} else if (thread->state == REEL_SCHED_RUNNING || sched->scope.misses_cpus) {
		return reel_sched_forget(sched, change->source, thread);
	} else if (thread->is_woken_early) {
		return report(sched, &(struct reel_sched_change){ .event = REEL_SCHED_WAKE,
								  .state = REEL_SCHED_RUNNABLE,
								  .thread = thread,
								  .time = thread->since,
								  .cpu = thread->cpu,
								  .is_effective = true,
								  .waker = thread->waker,
								  .source = change->source });
	}
	return NULL;
}

/**
 * For a runnable thread in a recording of some CPUs. No event says which CPU it has waited for. It is trusted to have
 * stayed if it gets its old CPU at the first switch there, and at once if that CPU was idle.
 */
static inline bool may_have_run_elsewhere(const struct reel_sched *sched, const struct reel_sched_change *change)
{
	const struct reel_sched_thread *thread = change->thread;
	const union reel_value *last_switch = reel_table_find(&sched->last_switches, change->cpu);
	if (!change->fields || thread->cpu != change->cpu || !last_switch || last_switch->number > thread->since)
		return true;
	bool was_idle = !reel_sched_id(change->fields->prev_pid, reel_sample_raw(change->record));
	return was_idle && sched->now.time - thread->since > REEL_MS(1);
}

REEL_INLINE struct reel_error *arrive(struct reel_sched *sched, struct reel_sched_change *change)
{
	struct reel_sched_thread *thread = change->thread;
	if (REEL_UNLIKELY(thread->state != REEL_SCHED_RUNNABLE))
		REEL_TRY(reconcile_arrival(sched, change));
	else if (REEL_UNLIKELY(sched->scope.misses_cpus) && thread->tid && may_have_run_elsewhere(sched, change))
		REEL_TRY(reel_sched_forget(sched, change->source, thread));
	change->event = REEL_SCHED_ARRIVE;
	change->time = sched->now.time;
	change->state = REEL_SCHED_RUNNING;
	REEL_TRY(report(sched, change));
	thread->cpu = change->cpu;
	thread->is_woken_early = false;
	return set_holder(sched, change->cpu, thread->tid);
}

REEL_INLINE struct reel_error *wake(struct reel_sched *sched, struct reel_sched_change *change)
{
	struct reel_sched_thread *thread = change->thread;
	// A wake-up names the CPU that the thread last ran on, which shows whether it has run unseen.
	if (REEL_UNLIKELY(sched->scope.misses_cpus) && is_waiting(thread) && change->cpu != thread->cpu)
		REEL_TRY(reel_sched_forget(sched, change->source, thread));
	// To be woken from a sleep twice, it must have run in between.
	if (REEL_UNLIKELY(is_of_cgroup(sched)) && thread->state == REEL_SCHED_RUNNABLE && thread->letter &&
	    thread->letter != 'R')
		REEL_TRY(reel_sched_dismiss(sched, change->source, thread));
	if (REEL_UNLIKELY(thread->state == REEL_SCHED_UNKNOWN))
		assume(sched, thread, REEL_SCHED_BLOCKED);
	bool is_preempted = thread->state == REEL_SCHED_RUNNABLE && thread->letter == 'R';
	change->event = REEL_SCHED_WAKE;
	change->time = sched->now.time;
	change->is_effective = thread->state != REEL_SCHED_RUNNING && !is_preempted;
	change->state = change->is_effective ? REEL_SCHED_RUNNABLE : thread->state;
	REEL_TRY(change->is_effective ? report(sched, change) :
					sched->options.on_change(sched->options.context, change));
	thread->is_woken_early = thread->state == REEL_SCHED_RUNNING;
	if (!is_preempted)
		thread->waker = change->waker;
	return NULL;
}

/** Reports that the thread is one of the recorded tasks. Its state stays as it is. */
static inline struct reel_error *join(struct reel_sched *sched, const struct reel_sched_source *source,
				      struct reel_sched_thread *thread)
{
	if (thread->pid == sched->scope.excluded_pid && thread->pid)
		return NULL;
	thread->is_recorded = true;
	const struct reel_sched_change change = { .event = REEL_SCHED_FOUND,
						  .state = thread->state,
						  .thread = thread,
						  .time = sched->now.time,
						  .cpu = thread->cpu,
						  .source = source };
	return sched->options.on_change(sched->options.context, &change);
}
