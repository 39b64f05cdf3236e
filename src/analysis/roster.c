#include "analysis/roster.h"

#include "analysis/cells.h"

static uint32_t add_name(struct reel_roster *roster, const char *name)
{
	return reel_intern_add(&roster->names, name, strlen(name));
}

static uint32_t rank_of(const struct reel_roster *roster, uint32_t pid)
{
	const union reel_value *rank = roster->ranks ? reel_table_find(roster->ranks, pid) : NULL;
	return rank ? rank->number : roster->ranks ? roster->ranks->count : 0;
}

static bool is_folded(const struct reel_roster *roster, const struct reel_roster_task *task)
{
	return task->pid && roster->first_folded && task->rank >= roster->first_folded - 1;
}

static bool add_task(struct reel_roster *roster, struct reel_roster_task task)
{
	uint32_t number = is_folded(roster, &task) ? REEL_OTHER_TASK : roster->tasks.count;
	return task.name != REEL_INTERN_NONE && reel_vec_push(&roster->tasks, task) &&
	       reel_vec_push(&roster->folding, number);
}

static bool name_process(struct reel_roster *roster, const struct reel_recording *recording, const struct reel_row *row)
{
	struct reel_task leader;
	reel_tasks_find(reel_recording_tasks(recording, row->record), row->pid, row->pid, row->record->key, &leader);
	if (!leader.comm && reel_table_find(&roster->process_names, row->pid))
		return true;
	uint32_t name = add_name(roster, leader.comm ? leader.comm : row->comm);
	union reel_value *stored = name != REEL_INTERN_NONE ? reel_table_put(&roster->process_names, row->pid) : NULL;
	if (stored)
		stored->number = name;
	return stored;
}

static bool find_task(struct reel_roster *roster, const struct reel_row *row, uint32_t *task)
{
	if (!roster->tasks.count &&
	    !add_task(roster, (struct reel_roster_task){ REEL_NO_ID, add_name(roster, "[other processes]"), 0 }))
		return false;
	uint32_t name = add_name(roster, row->comm);
	union reel_value *known = reel_table_put(&roster->by_name, (uint64_t)row->pid << 32 | name);
	if (!known)
		return false;
	if (!known->number && roster->tasks.count < REEL_CELL_MAX_TASKS) {
		if (!add_task(roster, (struct reel_roster_task){ row->pid, name, rank_of(roster, row->pid) }))
			return false;
		known->number = roster->tasks.count;
	}
	*task = known->number ? known->number - 1 : REEL_OTHER_TASK;
	return true;
}

struct reel_roster_thread *reel_roster_enter(struct reel_roster *roster, const struct reel_recording *recording,
					     const struct reel_row *row)
{
	if (!roster->recent)
		roster->recent = calloc(REEL_RECENT_THREADS, sizeof *roster->recent);
	union reel_value *known = reel_table_put(&roster->by_tid, (uint64_t)row->pid << 32 | row->tid);
	if (!roster->recent || !known)
		return NULL;
	if (!known->number) {
		struct reel_roster_thread added = { .pid = row->pid, .tid = row->tid, .number = roster->threads.count };
		if (!reel_vec_push(&roster->threads, added))
			return NULL;
		known->number = roster->threads.count;
	}
	struct reel_roster_thread *thread = &roster->threads.items[known->number - 1];
	if (thread->comm != row->comm &&
	    (!find_task(roster, row, &thread->task) || !name_process(roster, recording, row)))
		return NULL;
	thread->comm = row->comm;
	roster->recent[row->tid % REEL_RECENT_THREADS] = *thread;
	return thread;
}

bool reel_roster_fold(struct reel_roster *roster, uint32_t processes)
{
	if (roster->first_folded && roster->first_folded <= processes + 1)
		return false;
	roster->first_folded = processes + 1;
	bool has_changed = false;
	for (size_t task = 0; task < roster->tasks.count; task++) {
		if (roster->folding.items[task] != REEL_OTHER_TASK && is_folded(roster, &roster->tasks.items[task])) {
			roster->folding.items[task] = REEL_OTHER_TASK;
			has_changed = true;
		}
	}
	return has_changed;
}

size_t reel_roster_folded_count(const struct reel_roster *roster)
{
	size_t count = 0, position = 0;
	for (const struct reel_table_slot *slot; (slot = reel_table_next(&roster->process_names, &position));)
		count += is_folded(roster,
				   &(struct reel_roster_task){ .pid = slot->key, .rank = rank_of(roster, slot->key) });
	return count;
}

const char *reel_roster_process_name(const struct reel_roster *roster, uint32_t task)
{
	const struct reel_roster_task *found = &roster->tasks.items[task];
	if (task == REEL_OTHER_TASK)
		return reel_intern_text(&roster->names, found->name);
	return reel_intern_text(&roster->names, reel_table_find(&roster->process_names, found->pid)->number);
}

void reel_roster_release(struct reel_roster *roster)
{
	free(roster->recent);
	reel_vec_release(&roster->tasks);
	reel_vec_release(&roster->threads);
	reel_vec_release(&roster->folding);
	reel_intern_release(&roster->names);
	reel_table_release(&roster->by_tid);
	reel_table_release(&roster->by_name);
	reel_table_release(&roster->process_names);
}
