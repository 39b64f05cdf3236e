#include "analysis/thread_groups.h"

#include "analysis/time_sums.h"

static uint32_t add_name(struct reel_thread_groups *groups, const char *name)
{
	return reel_intern_add(&groups->names, name, strlen(name));
}

static uint32_t rank_of(const struct reel_thread_groups *groups, uint32_t pid)
{
	const union reel_value *rank = groups->ranks ? reel_table_find(groups->ranks, pid) : NULL;
	return rank ? rank->number : groups->ranks ? groups->ranks->count : 0;
}

static bool is_folded(const struct reel_thread_groups *groups, const struct reel_thread_group *task)
{
	return task->pid && groups->first_folded && task->rank >= groups->first_folded - 1;
}

static bool add_task(struct reel_thread_groups *groups, struct reel_thread_group task)
{
	uint32_t number = is_folded(groups, &task) ? REEL_OTHER_TASK : groups->tasks.count;
	return task.name != REEL_INTERN_NONE && reel_vec_push(&groups->tasks, task) &&
	       reel_vec_push(&groups->folding, number);
}

static bool name_process(struct reel_thread_groups *groups, const struct reel_recording *recording,
			 const struct reel_row *row)
{
	struct reel_task leader;
	reel_tasks_find(reel_recording_tasks(recording, row->record), row->pid, row->pid, row->record->key, &leader);
	if (!leader.comm && reel_table_find(&groups->process_names, row->pid))
		return true;
	uint32_t name = add_name(groups, leader.comm ? leader.comm : row->comm);
	union reel_value *stored = name != REEL_INTERN_NONE ? reel_table_put(&groups->process_names, row->pid) : NULL;
	if (stored)
		stored->number = name;
	return stored;
}

static bool find_task(struct reel_thread_groups *groups, const struct reel_row *row, struct reel_grouped_thread *thread)
{
	if (!groups->tasks.count &&
	    !add_task(groups,
		      (struct reel_thread_group){ REEL_NO_ID, add_name(groups, "[other processes]"), 0, REEL_NO_ID }))
		return false;
	uint32_t name = add_name(groups, row->comm);
	bool is_apart = thread->number < groups->threads_apart;
	union reel_value *known = is_apart ? reel_table_put(&groups->by_thread, (uint64_t)thread->number << 32 | name) :
					     reel_table_put(&groups->by_name, (uint64_t)row->pid << 32 | name);
	if (!known)
		return false;
	if (!known->number && groups->tasks.count < REEL_TIME_SUM_MAX_TASKS) {
		if (!add_task(groups, (struct reel_thread_group){ row->pid, name, rank_of(groups, row->pid),
								  is_apart ? row->tid : REEL_NO_ID }))
			return false;
		known->number = groups->tasks.count;
	}
	thread->task = known->number ? known->number - 1 : REEL_OTHER_TASK;
	return true;
}

struct reel_grouped_thread *reel_thread_groups_enter(struct reel_thread_groups *groups,
						     const struct reel_recording *recording, const struct reel_row *row)
{
	if (!groups->recent)
		groups->recent = calloc(REEL_RECENT_THREADS, sizeof *groups->recent);
	union reel_value *known = reel_table_put(&groups->by_tid, (uint64_t)row->pid << 32 | row->tid);
	if (!groups->recent || !known)
		return NULL;
	if (!known->number) {
		struct reel_grouped_thread added = { .pid = row->pid,
						     .tid = row->tid,
						     .number = groups->threads.count };
		if (!reel_vec_push(&groups->threads, added))
			return NULL;
		known->number = groups->threads.count;
	}
	struct reel_grouped_thread *thread = &groups->threads.items[known->number - 1];
	if (thread->comm != row->comm && (!find_task(groups, row, thread) || !name_process(groups, recording, row)))
		return NULL;
	thread->comm = row->comm;
	groups->recent[row->tid % REEL_RECENT_THREADS] = *thread;
	return thread;
}

bool reel_thread_groups_fold(struct reel_thread_groups *groups, uint32_t processes)
{
	if (groups->first_folded && groups->first_folded <= processes + 1)
		return false;
	groups->first_folded = processes + 1;
	bool has_changed = false;
	for (size_t task = 0; task < groups->tasks.count; task++) {
		if (groups->folding.items[task] != REEL_OTHER_TASK && is_folded(groups, &groups->tasks.items[task])) {
			groups->folding.items[task] = REEL_OTHER_TASK;
			has_changed = true;
		}
	}
	return has_changed;
}

size_t reel_thread_groups_folded_count(const struct reel_thread_groups *groups)
{
	size_t count = 0, position = 0;
	for (const struct reel_table_slot *slot; (slot = reel_table_next(&groups->process_names, &position));)
		count += is_folded(groups,
				   &(struct reel_thread_group){ .pid = slot->key, .rank = rank_of(groups, slot->key) });
	return count;
}

const char *reel_thread_groups_process_name(const struct reel_thread_groups *groups, uint32_t task)
{
	const struct reel_thread_group *found = &groups->tasks.items[task];
	if (task == REEL_OTHER_TASK)
		return reel_intern_text(&groups->names, found->name);
	return reel_intern_text(&groups->names, reel_table_find(&groups->process_names, found->pid)->number);
}

void reel_thread_groups_release(struct reel_thread_groups *groups)
{
	free(groups->recent);
	reel_vec_release(&groups->tasks);
	reel_vec_release(&groups->threads);
	reel_vec_release(&groups->folding);
	reel_intern_release(&groups->names);
	reel_table_release(&groups->by_tid);
	reel_table_release(&groups->by_name);
	reel_table_release(&groups->by_thread);
	reel_table_release(&groups->process_names);
}
