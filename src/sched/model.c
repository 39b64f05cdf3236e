/* The model's clock, its losses and its table of threads. records.c reads the records. */
#include "sched/model.h"

struct reel_error *reel_sched_advance(struct reel_sched *sched, uint64_t time)
{
	const struct reel_sched_loss *losses = sched->losses.stretches.items;
	size_t count = sched->losses.stretches.count;
	bool is_edge = sched->blind_until > sched->now.time;
	for (; sched->next_loss < count && losses[sched->next_loss].after < time; sched->next_loss++) {
		const struct reel_sched_loss *loss = &losses[sched->next_loss];
		sched->now.time = REEL_MAX(sched->now.time, loss->after);
		sched->blind_until = REEL_MAX(sched->blind_until, loss->before);
		sched->has_gaps |= loss->before > sched->begin;
		is_edge = true;
		if (sched->options.on_loss)
			REEL_TRY(sched->options.on_loss(sched->options.context, loss));
	}
	sched->epoch += is_edge;
	// While events are being lost, each record stands alone.
	if (sched->blind_until > time)
		sched->next_alarm = 0;
	else
		sched->next_alarm = sched->next_loss < count ? losses[sched->next_loss].after + 1 : UINT64_MAX;
	return NULL;
}

void reel_sched_drop_past_losses(struct reel_sched *sched)
{
	struct reel_sched_loss *losses = sched->losses.stretches.items;
	sched->losses.stretches.count -= sched->next_loss;
	if (sched->next_loss)
		memmove(losses, losses + sched->next_loss, sched->losses.stretches.count * sizeof *losses);
	sched->next_loss = sched->next_alarm = 0;
}

struct reel_bytes reel_sched_comm(const struct reel_sched_change *change)
{
	const struct reel_sched_fields *fields = change->fields;
	const struct reel_field *field = !fields			    ? NULL :
					 change->event == REEL_SCHED_LEAVE  ? fields->prev_comm :
					 change->event == REEL_SCHED_ARRIVE ? fields->next_comm :
									      fields->comm;
	struct reel_bytes comm;
	return field && reel_field_bytes(field, reel_sample_raw(change->record), &comm) ? comm :
											  (struct reel_bytes){ 0 };
}

struct reel_error *reel_sched_forget(struct reel_sched *sched, const struct reel_sched_source *source,
				     struct reel_sched_thread *thread)
{
	if (thread->state != REEL_SCHED_UNKNOWN && thread->state != REEL_SCHED_DEAD) {
		const struct reel_sched_change change = { .event = REEL_SCHED_FORGET,
							  .thread = thread,
							  .time = sched->now.time,
							  .cpu = thread->cpu,
							  .source = source };
		REEL_TRY(sched->options.on_change(sched->options.context, &change));
		thread->state = REEL_SCHED_UNKNOWN;
		thread->since = change.time;
		thread->is_assumed = false;
	}
	thread->letter = 0;
	thread->is_woken_early = false;
	thread->waker = REEL_NO_WAKER;
	return NULL;
}

struct reel_error *reel_sched_dismiss(struct reel_sched *sched, const struct reel_sched_source *source,
				      struct reel_sched_thread *thread)
{
	REEL_TRY(reel_sched_forget(sched, source, thread));
	thread->is_recorded = false;
	return NULL;
}

static void describe(const struct reel_sched *sched, const struct reel_sched_source *source,
		     struct reel_sched_thread *thread, uint32_t pid)
{
	struct reel_task task;
	reel_tasks_find(source->tasks, pid, thread->tid, sched->now, &task);
	thread->pid = pid == REEL_NO_ID ? task.pid : pid;
	thread->is_known |= task.comm != NULL;
	if (sched->scope.tasks == REEL_SCHED_DESCRIBED_TASKS)
		thread->is_recorded = task.comm && reel_maps_next(task.maps, 0);
	thread->is_recorded |= sched->scope.tasks == REEL_SCHED_ALL_TASKS;
	thread->is_recorded &= !thread->pid || thread->pid != sched->scope.excluded_pid;
}

struct reel_error *reel_sched_add_thread(struct reel_sched *sched, const struct reel_sched_source *source, uint32_t pid,
					 uint64_t key, struct reel_sched_thread **found)
{
	struct reel_sched_thread *thread = *found = reel_table_get(&sched->threads, key);
	if (thread) {
		if (thread->epoch != sched->epoch) {
			REEL_TRY(reel_sched_forget(sched, source, thread));
			thread->epoch = sched->epoch;
			thread->since = 0;
			thread->is_new = false;
		}
		if (pid != REEL_NO_ID && pid != thread->pid)
			describe(sched, source, thread, pid);
		return NULL;
	}
	size_t lines = (REEL_MAX(sched->options.thread_size, sizeof *thread) - 1) / REEL_SCHED_ALIGNMENT + 1;
	thread = aligned_alloc(REEL_SCHED_ALIGNMENT, lines * REEL_SCHED_ALIGNMENT);
	union reel_value *slot = thread ? reel_table_put(&sched->threads, key) : NULL;
	if (!slot) {
		free(thread);
		return reel_error_nomem();
	}
	slot->pointer = *found = memset(thread, 0, lines * REEL_SCHED_ALIGNMENT);
	thread->tid = key < REEL_SCHED_IDLE_KEY ? (uint32_t)key : 0;
	thread->epoch = sched->epoch;
	thread->cpu = REEL_NO_ID;
	thread->waker = REEL_NO_WAKER;
	describe(sched, source, thread, pid);
	return NULL;
}

bool reel_sched_is_outsider(const struct reel_sched *sched, const struct reel_sched_source *source, uint32_t pid,
			    uint32_t tid)
{
	const struct reel_sched_scope *scope = &sched->scope;
	const struct reel_sched_thread *thread = reel_table_get(&sched->threads, tid);
	if ((thread && thread->is_recorded) || (scope->tasks == REEL_SCHED_ALL_TASKS && !scope->excluded_pid))
		return false;
	struct reel_task task;
	reel_tasks_find(source->tasks, pid, tid, sched->now, &task);
	if (scope->excluded_pid && task.pid == scope->excluded_pid)
		return true;
	return scope->tasks != REEL_SCHED_ALL_TASKS && (scope->is_cgroup || !tid || !task.comm);
}

struct reel_sched_thread *reel_sched_next_thread(const struct reel_sched *sched, size_t *position)
{
	const struct reel_table_slot *slot = reel_table_next(&sched->threads, position);
	return slot ? slot->value.pointer : NULL;
}

static void free_thread(const struct reel_sched *sched, struct reel_sched_thread *thread)
{
	if (sched->options.release_thread)
		sched->options.release_thread(thread);
	free(thread);
}

void reel_sched_drop(struct reel_sched *sched, struct reel_sched_thread *thread)
{
	if (reel_table_get(&sched->threads, thread->tid) != thread)
		return; // An idle task stays.
	sched->has_gaps |= !thread->exited;
	reel_table_remove(&sched->threads, thread->tid);
	free_thread(sched, thread);
}

void reel_sched_reset(struct reel_sched *sched)
{
	size_t position = 0;
	for (struct reel_sched_thread *thread; (thread = reel_sched_next_thread(sched, &position));)
		free_thread(sched, thread);
	reel_table_release(&sched->threads);
	reel_table_release(&sched->landmarks);
	reel_table_release(&sched->last_switches);
	reel_vec_release(&sched->holders);
	reel_pid_map_release(&sched->pids);
	*sched = (struct reel_sched){ .options = sched->options, .scope = sched->scope, .losses = sched->losses };
}

void reel_sched_release(struct reel_sched *sched)
{
	reel_sched_reset(sched);
	reel_sched_scope_release(&sched->scope);
	reel_sched_losses_release(&sched->losses);
}
