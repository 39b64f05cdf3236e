#include "analysis/critical_path/kills.h"

#include "analysis/critical_path/notes.h"

/** A fatal signal wakes all threads of a process within this time. */
#define KILL_TIME REEL_MS(10)
/** A terminal's interrupt ends the recording too, which then lasts no longer than this and may miss the exits. */
#define LAST_MOMENT REEL_MS(200)
/** The threads of a process that exits end within this time of each other, but for the last. */
#define EXIT_TIME REEL_MS(20)
/** A lock is followed back through this many threads that handed it on. */
enum { MOST_HANDOVERS = 256 };

/** The last wait that a signal could end; or NULL. A thread that exits may still wait in other ways. */
static struct reel_interval *find_last_wait(const struct reel_thread_history *thread)
{
	for (size_t i = thread->intervals.count; i--;) {
		struct reel_interval *at = &thread->intervals.items[i];
		if (at->state == REEL_SCHED_BLOCKED && at->letter != 'D')
			return at->is_birth ? NULL : at;
	}
	return NULL;
}

/** Whether the wake-ups that led to the end of the wait may go back to the owner that its note names. */
static bool may_come_from_owner(const struct reel_history *history, const struct reel_interval *wait,
				const struct reel_wait_sighting *note)
{
	size_t losses = reel_count_before(&history->losses, after, wait->end);
	if (losses && history->losses.items[losses - 1].before >= note->time)
		return true;
	for (size_t n = 0; n < MOST_HANDOVERS; n++) {
		if (!wait || wait->end < note->time || wait->waker == REEL_NO_THREAD)
			return false;
		if (reel_note_names(history, note, wait->waker))
			return true;
		const struct reel_thread_history *waker = history->threads.items[wait->waker];
		wait = reel_interval_before(waker, wait->end);
		while (wait && (wait->state != REEL_SCHED_BLOCKED || wait->letter == 'D') && wait->end >= note->time)
			wait = reel_interval_previous(waker, wait);
	}
	return true;
}

/** Whether the wait's waker cannot have brought what it waited for. */
static bool was_signalled(const struct reel_history *history, const struct reel_thread_history *thread,
			  const struct reel_interval *wait)
{
	const struct reel_wait_sighting *note = reel_wait_note(thread, wait, wait->end);
	if (!note || wait->waker_kind != REEL_WAKER_TASK || wait->waker == REEL_NO_THREAD)
		return false;
	const struct reel_thread_history *waker = history->threads.items[wait->waker];
	if (note->kind == REEL_WAIT_SLEEP || (note->is_private && waker->pid != thread->pid))
		return true;
	// Several processes may share the other end, and the note names only the likeliest.
	if ((note->object == REEL_ON_PIPE || note->object == REEL_ON_LOCAL) && waker->is_recorded)
		return false;
	if (note->owner_tid != REEL_NO_ID || note->owner_pid != REEL_NO_ID)
		return !may_come_from_owner(history, wait, note);
	// A child that wakes its parent has ended, and never waits again.
	const struct reel_interval *later = waker->last_wait;
	return note->kind == REEL_WAIT_CHILD && later && later->start >= wait->end;
}

/** The threads of one process. */
struct process {
	struct reel_thread_history **items;
	size_t count;
};

/** The wait of one of the threads that shows a fatal signal; or NULL. */
static const struct reel_interval *find_kill(const struct reel_history *history, const struct process *process)
{
	uint64_t latest = 0;
	bool has_died = true;
	REEL_EACH(thread, process) {
		const struct reel_interval *wait = (*thread)->last_wait;
		latest = REEL_MAX(latest, wait ? wait->end : 0);
		has_died &= (*thread)->died != 0;
	}
	if (!has_died && reel_sub_saturating(history->end, latest) >= LAST_MOMENT)
		return NULL;
	REEL_EACH(thread, process) {
		const struct reel_interval *wait = (*thread)->last_wait;
		if (wait && latest - wait->end < KILL_TIME && was_signalled(history, *thread, wait))
			return wait;
	}
	return NULL;
}

/** The sender wakes all threads in one go. If it has left its CPU in between, this was an ordinary wake-up. */
static bool is_ended_by(const struct reel_history *history, const struct reel_interval *wait,
			const struct reel_interval *kill)
{
	if (!wait || wait->waker_kind != REEL_WAKER_TASK || wait->waker != kill->waker)
		return false;
	struct reel_range between = { REEL_MIN(wait->end, kill->end), REEL_MAX(wait->end, kill->end) };
	const struct reel_interval *turn = reel_interval_before(history->threads.items[wait->waker], between.end);
	return between.end - between.start < KILL_TIME && (!turn || turn->start <= between.start);
}

static void reopen_killed_waits(const struct reel_history *history, const struct process *process)
{
	const struct reel_interval *found = find_kill(history, process);
	if (!found)
		return;
	const struct reel_interval kill = *found;
	REEL_EACH(thread, process) {
		struct reel_interval *wait = (*thread)->last_wait;
		if (!is_ended_by(history, wait, &kill))
			continue;
		(*thread)->killer = wait->waker;
		wait->waker = REEL_NO_THREAD;
		wait->waker_kind = REEL_WAKER_NONE;
		wait->is_open = true;
	}
}

/** The thread that made the waker's process exit, if that is what ended the wait; else the waker. */
static uint32_t true_waker(const struct reel_history *history, const struct reel_thread_history *thread,
			   const struct reel_interval *wait)
{
	const struct reel_thread_history *waker = history->threads.items[wait->waker];
	if (!waker->died || waker->pid == thread->pid || waker->pid == REEL_NO_ID)
		return wait->waker;
	const struct reel_interval *own = waker->last_wait;
	if (own && own->end > wait->end)
		return wait->waker;
	const union reel_value *number = reel_table_find(&history->by_tid, waker->pid);
	const struct reel_thread_history *leader = number ? history->threads.items[number->number] : NULL;
	const struct reel_interval *leaders = leader ? leader->last_wait : NULL;
	uint32_t killer = waker->killer ? waker->killer : leaders && leaders->end <= wait->end ? leader->killer : 0;
	if (killer && history->threads.items[killer]->pid == waker->pid)
		return killer;
	// Short of that proof, the main thread stands for the process.
	if (!leader || leader == waker || !leader->died || (leaders && leaders->end > wait->end))
		return wait->waker;
	if (leader->killer)
		return (uint32_t)number->number;
	if (own && own->waker == number->number && own->waker_kind == REEL_WAKER_TASK &&
	    (!leaders || leaders->end <= own->end) && leader->died < own->end + EXIT_TIME)
		return (uint32_t)number->number;
	// A thread that was running needed no wake-up.
	const struct reel_wait_sighting *note = reel_wait_note(thread, wait, wait->end);
	bool has_ended_leader = leaders && leaders->waker == wait->waker && leaders->end + EXIT_TIME > leader->died;
	bool is_leaders =
		note && note->kind == REEL_WAIT_CHILD && !has_ended_leader && leader->died + EXIT_TIME > wait->end;
	return is_leaders ? (uint32_t)number->number : wait->waker;
}

static int compare_pids(const void *left, const void *right)
{
	const struct reel_thread_history *const *a = left, *const *b = right;
	return (*a)->pid != (*b)->pid ? REEL_COMPARE((*a)->pid, (*b)->pid) : REEL_COMPARE((*a)->tid, (*b)->tid);
}

void reel_kills_correct_wakers(struct reel_history *history)
{
	REEL_LOCAL_VEC(struct reel_thread_history *) sorted = { 0 };
	REEL_EACH(thread, &history->threads) {
		(*thread)->last_wait = find_last_wait(*thread);
		if ((*thread)->pid && (*thread)->pid != REEL_NO_ID)
			history->failed |= !reel_vec_push(&sorted, *thread);
	}
	reel_vec_sort(&sorted, compare_pids);
	for (size_t first = 0, end = 0; first < sorted.count; first = end) {
		while (end < sorted.count && sorted.items[end]->pid == sorted.items[first]->pid)
			end++;
		reopen_killed_waits(history, &(struct process){ sorted.items + first, end - first });
	}
	REEL_EACH(thread, &history->threads)
		REEL_EACH(wait, &(*thread)->intervals)
			if (wait->waker_kind == REEL_WAKER_TASK && wait->waker != REEL_NO_THREAD && !wait->is_birth)
				wait->waker = true_waker(history, *thread, wait);
}
