/* Finds the target's threads, which may come and go meanwhile, and opens the events on each of them once. */
#include <poll.h>

#include "capture/state.h"
#include "os/proc.h"

#define MAX_SCANS 16

struct attacher {
	struct reel_capture *capture; // Borrowed.
	struct reel_table seen;
	uint64_t descriptors_a_thread;
	bool is_first_scan, found_new;
};

static uint64_t count_descriptors(const struct reel_capture *capture, bool cpu_wide)
{
	const struct reel_rings *rings = &capture->rings;
	uint64_t count = 0;
	REEL_EACH(each, &capture->plan.specs.list) {
		const struct reel_spec *spec = *each;
		size_t cpus = reel_spec_is_in_task_ring(spec) ? rings->task_ring_count :
								rings->list.count - rings->task_ring_count;
		if (reel_plan_is_cpu_wide(&capture->plan, spec) == cpu_wide)
			count += REEL_MAX(spec->sites.count, 1) * cpus;
	}
	return count;
}

static struct reel_error *open_thread(struct reel_capture *capture, uint32_t tid, bool is_bystander)
{
	if (!is_bystander)
		REEL_TRY_ALLOC(reel_members_start(&capture->rings.members, tid, 0));
	return reel_streams_open(capture, (int)tid, is_bystander);
}

static bool has_inherited(struct reel_rings *rings, uint32_t tid)
{
	reel_rings_lock_members(rings);
	bool saw_fork = reel_members_since(&rings->members, tid);
	reel_rings_unlock_members(rings);
	return saw_fork;
}

static struct reel_error *attach_thread(struct attacher *attacher, uint32_t tid, bool is_bystander)
{
	struct reel_rings *rings = &attacher->capture->rings;
	if (reel_table_find(&attacher->seen, tid))
		return NULL;
	REEL_TRY_ALLOC(reel_table_put(&attacher->seen, tid));
	if (attacher->is_first_scan)
		return open_thread(attacher->capture, tid, is_bystander);
	if (is_bystander || has_inherited(rings, tid))
		return NULL;
	// This thread began while its parent's events were being opened, so it may have inherited only some.
	attacher->found_new = true;
	REEL_TRY_ALLOC(reel_table_put(&rings->latecomers, tid));
	REEL_TRY(reel_streams_reserve(attacher->descriptors_a_thread));
	return open_thread(attacher->capture, tid, false);
}

/** Lists the threads of every process that was named, or that has a thread which was. */
static struct reel_error *list_threads(const struct reel_capture *capture, const struct reel_ranges *named,
				       bool must_exist, struct reel_proc_ids *all)
{
	REEL_LOCAL(reel_proc_ids) threads = { 0 };
	REEL_EACH(range, &named->ranges) {
		for (uint32_t id = range->first; id <= range->last; id++) {
			REEL_TRY_ALLOC(reel_proc_threads(id, &threads));
			if (!threads.list.count && must_exist)
				return reel_error_new(REEL_ERR_SYSTEM, "there is no %s %u",
						      named == &capture->pids ? "process" : "thread", id);
			REEL_EACH(tid, &threads.list)
				REEL_TRY_ALLOC(reel_vec_push(&all->list, *tid));
		}
	}
	return NULL;
}

static struct reel_error *scan(struct attacher *attacher)
{
	struct reel_capture *capture = attacher->capture;
	REEL_LOCAL(reel_proc_ids) whole = { 0 };
	REEL_LOCAL(reel_proc_ids) siblings = { 0 };
	REEL_TRY(list_threads(capture, &capture->pids, attacher->is_first_scan && !capture->plan.pids_may_be_gone,
			      &whole));
	if (attacher->is_first_scan) {
		REEL_TRY(list_threads(capture, &capture->tids, true, &siblings));
		REEL_TRY(reel_streams_reserve(
			(whole.list.count + reel_ranges_count(&capture->tids)) * attacher->descriptors_a_thread +
			siblings.list.count * capture->rings.task_ring_count + count_descriptors(capture, true)));
	}
	REEL_EACH(tid, &whole.list)
		REEL_TRY(attach_thread(attacher, *tid, false));
	// Any thread of a process can map a library that the named one then runs in.
	REEL_EACH(tid, &siblings.list)
		REEL_TRY(attach_thread(attacher, *tid, !reel_ranges_has(&capture->tids, *tid)));
	return NULL;
}

static struct reel_error *attach_named(struct reel_capture *capture)
{
	if (!reel_proc_is_ours())
		return reel_error_new(
			REEL_ERR_UNSUPPORTED,
			"cannot find the target's threads, as /proc is not that of this pid namespace; mount it with 'mount -t proc proc /proc'");
	struct attacher attacher = { capture, .descriptors_a_thread = count_descriptors(capture, false),
				     .is_first_scan = true };
	struct reel_error *error = scan(&attacher);
	attacher.is_first_scan = false;
	attacher.found_new = capture->rings.follows_children;
	for (int scans = 1; !error && attacher.found_new && scans < MAX_SCANS; scans++) {
		attacher.found_new = false;
		error = scan(&attacher);
	}
	reel_table_release(&attacher.seen);
	if (!error && attacher.found_new)
		reel_note(
			capture->observer,
			"the target starts threads faster than they can be attached to, so some may be missing; -a has them all");
	return error;
}

static struct reel_error *check_opened(const struct reel_capture *capture)
{
	if (!reel_plan_tracker(&capture->plan)->opened)
		return reel_error_new(REEL_ERR_SYSTEM, "the target has exited");
	bool any = false;
	REEL_EACH(each, &capture->plan.specs.list) {
		const struct reel_spec *spec = *each;
		if (!spec->opened && !spec->left_out)
			return reel_error_new(REEL_ERR_USAGE, "%s is on none of the chosen CPUs that are online",
					      spec->name);
		any |= spec->opened && spec->role == REEL_SPEC_EVENT;
	}
	return any ? NULL : reel_error_new(REEL_ERR_UNSUPPORTED, "none of the events can be recorded");
}

struct reel_error *reel_capture_attach(struct reel_capture *capture)
{
	const struct reel_plan *plan = &capture->plan;
	if (plan->cpu_wide || plan->waits_for_exec)
		REEL_TRY(reel_streams_reserve(count_descriptors(capture, false) + count_descriptors(capture, true)));
	if (plan->waits_for_exec)
		REEL_TRY(open_thread(capture, capture->child->pid, false));
	else if (!plan->cpu_wide)
		REEL_TRY(attach_named(capture));
	REEL_TRY(reel_streams_open(capture, REEL_ALL_THREADS, false));
	REEL_EACH(spec, &plan->specs.list)
		(*spec)->enabled = reel_spec_is_in_task_ring(*spec);
	return check_opened(capture);
}

static bool any_runs(const struct reel_ranges *ids, bool whole_process)
{
	struct reel_proc_task task;
	REEL_EACH(range, &ids->ranges)
		for (uint32_t id = range->first; id <= range->last; id++)
			if (reel_proc_task(id, id, &task) &&
			    (task.state != 'Z' || (whole_process && task.thread_count > 1)))
				return true;
	return false;
}

bool reel_capture_attached_are_gone(struct reel_capture *capture)
{
	// Before Linux 3.18 a descriptor does not hang up when its task exits. A kernel with clock ids is newer.
	if (!capture->abilities.can[REEL_CAN_CLOCKID] || !capture->rings.follows_children)
		return !any_runs(&capture->pids, true) && !any_runs(&capture->tids, false);
	// Polling takes the ring's wake-up from whoever waits for it, which delays task records until the next timer.
	// So it is only done once /proc no longer shows a target.
	if (any_runs(&capture->pids, true) || any_runs(&capture->tids, false))
		return false;
	REEL_EACH(stream, &capture->rings.list.items[0]->streams) {
		struct pollfd watch = { .fd = stream->fd };
		if (stream->fd >= 0 && stream->thread != REEL_ALL_THREADS && !stream->is_bystander &&
		    (poll(&watch, 1, 0) < 1 || !(watch.revents & POLLHUP)))
			return false;
	}
	return true;
}
