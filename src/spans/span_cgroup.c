#include "spans/span_cgroup.h"

#define CHECK_INTERVAL REEL_MS(1)
#define RECHECK_INTERVAL REEL_SECONDS(1) // For each thread, as it can be moved later in its wait.

static bool is_due(const struct reel_span_cgroup *cgroup, uint64_t since, uint64_t time)
{
	return since >= cgroup->checked_until ||
	       (time - since) / RECHECK_INTERVAL > (cgroup->checked_until - since) / RECHECK_INTERVAL;
}

/** It has given its memory back by then, so all its sizes are 0. */
static bool is_exiting(uint32_t tid, struct reel_buffer *text)
{
	const char *sizes = reel_pseudo_text(text, AT_FDCWD, "/proc/%u/statm", tid);
	return !sizes || *sizes == '0';
}

struct reel_error *reel_span_cgroup_check(struct reel_span_cgroup *cgroup, struct reel_sched *sched,
					  const struct reel_sched_source *source, uint64_t time)
{
	if (time < cgroup->checked_until + CHECK_INTERVAL)
		return NULL;
	REEL_LOCAL(reel_buffer) text = { 0 };
	size_t position = 0;
	for (struct reel_sched_thread *thread; (thread = reel_sched_next_thread(sched, &position));) {
		if (!thread->is_recorded || thread->state != REEL_SCHED_RUNNABLE ||
		    !is_due(cgroup, thread->since, time))
			continue;
		const char *own = reel_cgroup_of(&cgroup->mount, thread->tid, &text);
		// In version 1, a thread that has exited is shown in the topmost cgroup. Its EXIT is still to be read.
		if (own && !reel_cgroup_is_within(&cgroup->mount, own, cgroup->list) && !is_exiting(thread->tid, &text))
			REEL_TRY(reel_sched_dismiss(sched, source, thread));
	}
	cgroup->checked_until = time;
	return NULL;
}
