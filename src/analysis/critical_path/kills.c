#include "analysis/critical_path/kills.h"

#include "analysis/critical_path/waits.h"
#include "analysis/critical_path/wakers.h"

/** A fatal signal wakes all threads of a process within this time. */
#define KILL_TIME REEL_MS(10)
/** A terminal's interrupt ends the recording too, which then lasts no longer than this and may miss the exits. */
#define LAST_MOMENT REEL_MS(200)
/** A lock is followed back through this many threads that handed it on. */
enum { MOST_HANDOVERS = 256 };

/** The last wait that a signal could end; or NULL. A thread that exits may still wait in other ways. */
static struct reel_interval *last_wait(const struct reel_thread_history *thread)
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
	const struct reel_interval *later = last_wait(waker);
	return note->kind == REEL_WAIT_CHILD && later && later->start >= wait->end;
}

/** Gives the wait of one of the process's threads that shows a fatal signal; else one that ends at 0. */
static struct reel_interval find_kill(const struct reel_history *history, uint32_t pid)
{
	uint64_t latest = 0;
	bool has_died = true;
	REEL_EACH(slot, &history->threads) {
		if ((*slot)->pid != pid)
			continue;
		const struct reel_interval *wait = last_wait(*slot);
		latest = REEL_MAX(latest, wait ? wait->end : 0);
		has_died &= (*slot)->died != 0;
	}
	if (has_died || reel_sub_saturating(history->end, latest) < LAST_MOMENT)
		REEL_EACH(slot, &history->threads) {
			const struct reel_interval *wait = (*slot)->pid == pid ? last_wait(*slot) : NULL;
			if (wait && latest - wait->end < KILL_TIME && was_signalled(history, *slot, wait))
				return *wait;
		}
	return (struct reel_interval){ 0 };
}

void reel_kills_reopen_wait(struct reel_history *history, struct reel_thread_history *thread)
{
	struct reel_interval *wait = last_wait(thread);
	if (!wait || wait->waker_kind != REEL_WAKER_TASK || wait->waker == REEL_NO_THREAD || thread->pid == REEL_NO_ID)
		return;
	if (!thread->is_kill_known) {
		struct reel_interval kill = find_kill(history, thread->pid);
		REEL_EACH(slot, &history->threads)
			if ((*slot)->pid == thread->pid) {
				(*slot)->is_kill_known = true;
				(*slot)->killer = kill.waker;
				(*slot)->killed = kill.end;
			}
	}
	if (!thread->killed || wait->waker != thread->killer)
		return;
	// The sender wakes all threads in one go. If it has waited since, this was an ordinary wake-up.
	struct reel_range between = { REEL_MIN(wait->end, thread->killed), REEL_MAX(wait->end, thread->killed) };
	const struct reel_interval *turn = reel_interval_before(history->threads.items[wait->waker], between.end);
	if (between.end - between.start >= KILL_TIME || (turn && turn->start > between.start))
		return;
	wait->waker = REEL_NO_THREAD;
	wait->waker_kind = REEL_WAKER_NONE;
	wait->is_open = true;
}
