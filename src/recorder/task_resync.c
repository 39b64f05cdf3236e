#include "recorder/task_resync.h"

#include "tasks/restate.h"

struct reel_error *reel_task_resync_add(struct reel_task_resync *resync, struct reel_range loss, uint64_t time,
					struct reel_bytes description)
{
	REEL_AUTO(reel_tasks) truth = reel_tasks_new(REEL_TASKS_PRESENT);
	REEL_TRY_ALLOC(truth);
	REEL_TRY(reel_restate_apply(truth, resync->meta, description));
	REEL_TRY_ALLOC(reel_vec_resize(&resync->queue, resync->queue.count + 1));
	struct reel_task_gap *gap = reel_vec_last(&resync->queue);
	*gap = (struct reel_task_gap){ .loss = loss, .read_time = time, .truth = REEL_TAKE(truth) };
	if (resync->queue.count > 1 && loss.start < gap[-1].read_time)
		gap->loss.start = gap[-1].loss.end = gap[-1].read_time;
	return NULL;
}

uint64_t reel_task_resync_due(const struct reel_task_resync *resync)
{
	const struct reel_task_gap *gap = resync->queue.items;
	if (!resync->queue.count)
		return UINT64_MAX;
	return gap->has_begun ? gap->read_time : REEL_MIN(gap->loss.start, gap->read_time);
}

/** The stream never says that something was unmapped, so it may have more than /proc. */
static bool has_all_mappings(const struct reel_maps *known, const struct reel_maps *truth)
{
	for (const struct reel_mapping *real = reel_maps_next(truth, 0); real;
	     real = reel_maps_next(truth, real->end)) {
		// The kernel joins anonymous neighbours, and announces no [vsyscall]: only files can be compared.
		bool is_file = real->image->path[0] == '/' && real->image->path[1] != '/';
		const struct reel_mapping *seen = reel_maps_find(known, real->start);
		if (!seen && !is_file)
			continue;
		if (!seen || (is_file && seen->offset + (real->start - seen->start) != real->offset))
			return false;
		if (strcmp(seen->image->path, real->image->path) != 0 && (is_file || seen->image->path[1] != '/') &&
		    !reel_build_id_matches(&seen->image->identity.build_id, &real->image->identity.build_id))
			return false;
	}
	return true;
}

static bool has_same_name(const struct reel_task *a, const struct reel_task *b)
{
	return a->pid == b->pid && a->comm && b->comm && !strcmp(a->comm, b->comm);
}

static struct reel_task find_task(const struct reel_tasks *tasks, uint32_t pid, uint32_t tid)
{
	struct reel_task task;
	reel_tasks_find(tasks, pid, tid, REEL_KEY_LAST, &task);
	return task;
}

/** One comparison of two states, with each process's verdict remembered. */
struct audit {
	const struct reel_tasks *known, *truth; // Borrowed.
	struct reel_restatement to;
	struct reel_table verdicts;
};

static void audit_release(struct audit *audit)
{
	reel_table_release(&audit->verdicts);
}

static bool confirms_process(struct audit *audit, uint32_t pid)
{
	const union reel_value *verdict = reel_table_find(&audit->verdicts, pid);
	if (verdict)
		return verdict->number;
	struct reel_task known = find_task(audit->known, pid, pid), real = find_task(audit->truth, pid, pid);
	bool is_confirmed = has_same_name(&known, &real) && has_all_mappings(known.maps, real.maps);
	union reel_value *entry = reel_table_put(&audit->verdicts, pid);
	if (entry)
		entry->number = is_confirmed;
	return is_confirmed;
}

static bool confirms_thread(struct audit *audit, uint32_t pid, uint32_t tid)
{
	struct reel_task known = find_task(audit->known, pid, tid), real = find_task(audit->truth, pid, tid);
	return confirms_process(audit, pid) && has_same_name(&known, &real) && (!known.exited || pid == tid);
}

static void make_unknown(const struct audit *audit, uint32_t pid, uint32_t tid)
{
	struct reel_task nobody = { .pid = pid, .tid = tid, .parent_pid = REEL_NO_ID, .parent_tid = REEL_NO_ID };
	reel_restate_fork(&audit->to, &nobody);
}

/** Makes an EXIT for a task that is gone. Its own may have been lost, and without one it would be kept for ever. */
static void make_exited(const struct audit *audit, uint32_t pid, uint32_t tid)
{
	struct reel_fork_record exit = {
		.type = REEL_RECORD_EXIT,
		.misc = REEL_MISC_RESTATED,
		.pid = pid,
		.parent_pid = pid,
		.tid = tid,
		.parent_tid = pid,
		.time = audit->to.time,
	};
	struct reel_origin origin = { .pid = pid, .tid = tid, .time = audit->to.time };
	reel_fork_encode(&exit, audit->to.event, &origin, audit->to.out);
}

/** Leaders go first in each of these, since a leader's FORK replaces its whole process. */
static void distrust(struct audit *audit, bool leaders, bool only_missing)
{
	struct reel_task task;
	for (size_t position = 0; reel_tasks_next(audit->known, &position, &task);) {
		if (!task.tid || (task.pid == task.tid) != leaders || confirms_thread(audit, task.pid, task.tid))
			continue;
		if (only_missing && (task.exited || find_task(audit->truth, task.pid, task.tid).comm))
			continue;
		make_unknown(audit, task.pid, task.tid);
		if (only_missing || task.exited)
			make_exited(audit, task.pid, task.tid);
	}
}

static void restate_truth(struct audit *audit, bool leaders)
{
	struct reel_task task;
	for (size_t position = 0; reel_tasks_next(audit->truth, &position, &task);)
		if ((task.pid == task.tid) == leaders && !confirms_thread(audit, task.pid, task.tid))
			reel_restate_task(&audit->to, &task);
}

static struct audit start_audit(const struct reel_task_resync *resync, const struct reel_tasks *tasks, uint64_t time,
				struct reel_buffer *out)
{
	return (struct audit){
		.known = tasks,
		.truth = resync->queue.items[0].truth,
		.to = { .out = out, .event = resync->meta->events.items[0], .time = time },
	};
}

struct reel_error *reel_task_resync_settle(struct reel_task_resync *resync, const struct reel_tasks *tasks,
					   uint64_t time, struct reel_buffer *out)
{
	struct reel_task_gap *gap = resync->queue.items;
	REEL_LOCAL(audit) audit = start_audit(resync, tasks, time, out);
	distrust(&audit, true, gap->has_begun);
	distrust(&audit, false, gap->has_begun);
	if (gap->has_begun) {
		restate_truth(&audit, true);
		restate_truth(&audit, false);
		reel_tasks_free(gap->truth);
		memmove(gap, gap + 1, --resync->queue.count * sizeof *gap);
	} else {
		gap->has_begun = true;
	}
	return reel_buffer_check(out);
}

void reel_task_resync_check(const struct reel_task_resync *resync, const struct reel_tasks *tasks,
			    const struct reel_record *record, struct reel_buffer *out)
{
	const struct reel_task_gap *gap = resync->queue.items;
	if (!resync->queue.count || !gap->has_begun || record->key.time >= gap->loss.end ||
	    record->type == REEL_RECORD_EXIT || record->type == REEL_RECORD_KSYMBOL)
		return;
	// FORK has the parent's pid between the two; COMM and the maps have them side by side.
	struct reel_cursor body = reel_record_body(record);
	uint32_t pid = reel_cursor_u32(&body);
	if (record->type == REEL_RECORD_FORK)
		reel_cursor_u32(&body);
	uint32_t tid = reel_cursor_u32(&body);
	if (body.failed || !tid || pid == REEL_NO_ID)
		return;

	REEL_LOCAL(audit) audit = start_audit(resync, tasks, record->key.time, out);
	if (pid != tid && !confirms_process(&audit, pid) && find_task(tasks, pid, pid).maps)
		make_unknown(&audit, pid, pid);
	if (!confirms_thread(&audit, pid, tid))
		make_unknown(&audit, pid, tid);
}

void reel_task_resync_release(struct reel_task_resync *resync)
{
	REEL_EACH(gap, &resync->queue)
		reel_tasks_free(gap->truth);
	reel_vec_release(&resync->queue);
}
