#include "analysis/critical_path/wakers.h"

#include "analysis/critical_path/own_frames.h"
#include "analysis/critical_path/waits.h"

/** No search reads more intervals of one thread than this, so that a walk's time stays linear. */
enum { SEARCH_LIMIT = 512 };
/** How many threads a request may pass on its way back to a proxy, and still be recognised. */
enum { LONGEST_RELAY = 4 };

static bool is_woken_by_task(const struct reel_interval *interval)
{
	return interval->state == REEL_SCHED_BLOCKED && interval->waker != REEL_NO_THREAD &&
	       (interval->waker_kind == REEL_WAKER_TASK || interval->waker_kind == REEL_WAKER_SOFTIRQ);
}

/** Whether `asker` woke `thread` within the range, directly or through the threads that last woke it. */
static bool was_asked_by(struct reel_history *history, uint32_t thread, uint32_t asker, struct reel_range range,
			 unsigned relays)
{
	const struct reel_thread_history *asked = reel_waits_prepare(history, thread);
	const struct reel_interval *at = reel_interval_before(asked, range.end), *latest = NULL;
	for (size_t seen = 0; at && at->end >= range.start && seen < SEARCH_LIMIT; seen++) {
		if (is_woken_by_task(at) && at->end <= range.end) {
			if (at->waker == asker)
				return true;
			latest = latest ? latest : at;
		}
		at = reel_interval_previous(asked, at);
	}
	return latest && relays &&
	       was_asked_by(history, latest->waker, asker, (struct reel_range){ range.start, latest->end }, relays - 1);
}

static bool is_kernel_worker(const struct reel_history *history, uint32_t thread, uint64_t time)
{
	static const char *const names[] = { "kworker/",      "ksoftirqd/", "jbd2/",	 "irq/",
					     "xfsaild/",      "kswapd",	    "kcompactd", "btrfs-transacti",
					     "dmcrypt_write", "f2fs_",	    "napi/" };
	const char *name = reel_history_name(history, thread, time);
	for (size_t i = 0; i < REEL_COUNT(names); i++)
		if (!strncmp(name, names[i], strlen(names[i])))
			return true;
	return false;
}

/**
 * Without a kernel stack, a softirq that a sender ran for its own loopback packet looks like one that interrupted a
 * bystander. The task counts as the sender only if it has the socket's other end, or the sleeper has woken it too.
 */
static bool is_local_sender(struct reel_history *history, const struct reel_hop *hop,
			    const struct reel_wait_sighting *note)
{
	const struct reel_interval *wait = hop->wait;
	if (wait->waker == REEL_NO_THREAD || is_kernel_worker(history, wait->waker, wait->end))
		return false;
	if (note && note->object == REEL_ON_REMOTE)
		return false;
	if (note && note->object == REEL_ON_LOCAL && note->owner_pid != REEL_NO_ID)
		return reel_note_names(history, note, wait->waker);
	if (was_asked_by(history, wait->waker, hop->thread, (struct reel_range){ 0, wait->end }, 0))
		return true;
	// A server may have been too busy to need waking for the request, and a client is woken by the reply.
	const struct reel_thread_history *sender = history->threads.items[wait->waker];
	const struct reel_interval *after = reel_interval_before(sender, wait->end);
	const struct reel_interval *end = sender->intervals.items + sender->intervals.count;
	for (size_t seen = 0; after && after < end && seen < SEARCH_LIMIT; after++, seen++)
		if (is_woken_by_task(after) && after->waker == hop->thread)
			return true;
	return false;
}

/** The cause of a wait that no task is to answer for. */
static enum reel_cause_kind own_cause(const struct reel_interval *wait, const struct reel_wait_sighting *note,
				      enum reel_gap *gap)
{
	bool is_sure = !wait->is_borrowed;
	// If the thread was not seen to leave its CPU, an interrupt may as well have been a disk's.
	bool is_interruptible = wait->letter || wait->wait_kind != REEL_WAIT_UNKNOWN;
	if (wait->is_doubtful && !note) {
		*gap = REEL_GAP_NO_STACK;
		return REEL_CAUSE_UNKNOWN;
	}
	if (wait->waker_kind == REEL_WAKER_TIMER && wait->wait_kind != REEL_WAIT_PAGE)
		return REEL_CAUSE_TIMER;
	if (wait->wait_kind == REEL_WAIT_PAGE)
		return REEL_CAUSE_PAGE_FAULT;
	if (wait->waker_kind == REEL_WAKER_NETWORK)
		return REEL_CAUSE_NETWORK;
	if (wait->waker_kind == REEL_WAKER_DISK || wait->wait_kind == REEL_WAIT_DISK)
		return REEL_CAUSE_DISK;
	// The timers of sleeps, polls and futexes fire in hard interrupts, and packets arrive in soft ones.
	if ((is_sure && wait->wait_kind == REEL_WAIT_SLEEP) || (wait->waker_kind == REEL_WAKER_IRQ && is_interruptible))
		return REEL_CAUSE_TIMER;
	if (note && note->object == REEL_ON_REMOTE)
		return REEL_CAUSE_NETWORK;
	if (wait->waker_kind == REEL_WAKER_SOFTIRQ && wait->wait_kind != REEL_WAIT_LOCK && is_interruptible) {
		*gap = wait->waker == REEL_NO_THREAD ? REEL_GAP_NONE : REEL_GAP_SOFTIRQ;
		return REEL_CAUSE_NETWORK;
	}
	*gap = wait->is_open ? REEL_GAP_UNFINISHED : REEL_GAP_NO_WAKER;
	return REEL_CAUSE_UNKNOWN;
}

uint32_t reel_wait_judge(struct reel_history *history, const struct reel_hop *hop, struct reel_attribution *finding)
{
	struct reel_interval wait = *hop->wait;
	const struct reel_wait_sighting *note =
		reel_wait_note(history->threads.items[hop->thread], hop->wait, finding->range.end);
	finding->thread = hop->thread;
	finding->stack = wait.stack;
	if (wait.wait_kind == REEL_WAIT_STOPPED) {
		finding->kind = REEL_CAUSE_STOPPED;
		finding->object = note && note->is_frozen ? "frozen" : wait.letter == 't' ? "traced" : NULL;
		return REEL_NO_THREAD;
	}
	bool is_io = wait.wait_kind == REEL_WAIT_DISK || wait.wait_kind == REEL_WAIT_PAGE;
	if (wait.waker_kind == REEL_WAKER_TASK && wait.waker != REEL_NO_THREAD && wait.waker != hop->thread) {
		// The kernel's workers finish I/O for a device, and run its softirqs.
		if (!is_kernel_worker(history, wait.waker, wait.end) || wait.is_birth)
			return wait.waker;
		if (!is_io && wait.wait_kind != REEL_WAIT_SLEEP && !(note && note->object == REEL_ON_REMOTE))
			return wait.waker;
	}
	if (wait.waker_kind == REEL_WAKER_SOFTIRQ && !is_io && wait.wait_kind != REEL_WAIT_SLEEP &&
	    wait.wait_kind != REEL_WAIT_LOCK && is_local_sender(history, hop, note))
		return wait.waker;
	finding->kind = own_cause(&wait, note, &finding->gap);
	if (note && finding->kind == REEL_CAUSE_NETWORK && *note->path)
		finding->object = note->path;
	if (note && (finding->kind == REEL_CAUSE_DISK || finding->kind == REEL_CAUSE_PAGE_FAULT)) {
		finding->object = *note->device ? note->device : NULL;
		finding->path = note->path;
		finding->device_number = note->device_number;
	}
	return REEL_NO_THREAD;
}

static bool is_idle_wait(const struct reel_interval *interval)
{
	return interval->state == REEL_SCHED_BLOCKED &&
	       (interval->wait_kind == REEL_WAIT_WORK || interval->wait_kind == REEL_WAIT_PEER || interval->is_birth);
}

static bool was_occupied(struct reel_history *history, uint32_t number, struct reel_range range)
{
	const struct reel_thread_history *thread = reel_waits_prepare(history, number);
	uint64_t busy = 0;
	size_t seen = 0;
	for (const struct reel_interval *at = reel_interval_before(thread, range.end); at && at->end > range.start;
	     at = reel_interval_previous(thread, at)) {
		busy += is_idle_wait(at) ? 0 : reel_overlap_of(at->start, at->end, range);
		if (++seen == SEARCH_LIMIT)
			range.start = at->start;
	}
	return busy > (range.end - range.start) / 10;
}

/** Whether the thread does little else than to sleep again and again, as one for a program's chores does. */
static bool is_ticking(const struct reel_thread_history *thread, struct reel_range range)
{
	enum { OFTEN = 2 };
	size_t seen = 0, ticks = 0;
	uint64_t running = 0;
	for (const struct reel_interval *at = reel_interval_before(thread, range.end);
	     at && at->end > range.start && seen++ < SEARCH_LIMIT; at = reel_interval_previous(thread, at)) {
		if (at->state == REEL_SCHED_BLOCKED && reel_wait_kind_is_stall(at->wait_kind) &&
		    reel_overlap_of(at->start, at->end, range) > (range.end - range.start) / 10)
			return false;
		running += at->state == REEL_SCHED_RUNNING ? reel_overlap_of(at->start, at->end, range) : 0;
		ticks +=
			at->state == REEL_SCHED_BLOCKED && reel_waker_may_be_timer(at->waker_kind) && at->letter != 'D';
	}
	return ticks >= OFTEN && running <= (range.end - range.start) / 10;
}

uint32_t reel_wait_owner(struct reel_history *history, const struct reel_wait_sighting *note, struct reel_range range,
			 enum reel_owner_certainty *certainty)
{
	*certainty = REEL_OWNER_CERTAIN;
	if (!note || (note->owner_tid == REEL_NO_ID && note->owner_pid == REEL_NO_ID) || !note->owner_pid ||
	    !note->owner_tid)
		return REEL_NO_THREAD;
	uint32_t named = reel_history_thread(history, note->owner_pid,
					     note->owner_tid == REEL_NO_ID ? note->owner_pid : note->owner_tid);
	if (named != REEL_NO_THREAD && !history->threads.items[named]->name && *note->owner_name)
		history->threads.items[named]->name = note->owner_name;
	if (note->owner_tid != REEL_NO_ID)
		return named;
	size_t threads = 0, occupied = 0;
	uint32_t found = named;
	for (uint32_t i = 0; i < history->threads.count; i++) {
		const struct reel_thread_history *thread = history->threads.items[i];
		if (thread->pid != note->owner_pid || (thread->died && thread->died < range.start))
			continue;
		threads++;
		if (was_occupied(history, i, range)) {
			occupied++;
			found = i;
		}
	}
	if (threads > 1 && occupied == 1 && is_ticking(history->threads.items[found], range))
		occupied = 0;
	// A file lock is given up by the code that took it, while any thread may write to a pipe.
	if (threads > 1 && (occupied != 1 || note->object != REEL_ON_FILE_LOCK))
		*certainty = occupied == 1 ? REEL_OWNER_LIKELY : REEL_OWNER_VAGUE;
	return occupied == 1 ? found : named;
}

/** Whether the thread only queued for the lock that the outer one waits for. */
static bool is_same_lock(struct reel_history *history, const struct reel_hop *hop, uint32_t next)
{
	const struct reel_hop *outer = hop->outer;
	const struct reel_thread_history *thread = history->threads.items[hop->thread];
	const struct reel_thread_history *waiter = history->threads.items[outer->thread];
	const struct reel_wait_sighting *mine = reel_wait_note(thread, hop->wait, hop->wait->end);
	const struct reel_wait_sighting *theirs = reel_wait_note(waiter, outer->wait, hop->wait->end);
	if (theirs && theirs->time < hop->wait->end && reel_note_names(history, theirs, hop->thread))
		return false;
	if (theirs && theirs->time < hop->wait->end && reel_note_names(history, theirs, next))
		return true;
	if (mine && theirs && mine->object == REEL_ON_FILE_LOCK)
		return theirs->object == REEL_ON_FILE_LOCK && mine->path == theirs->path;
	if (mine && theirs && !strncmp(mine->call, "futex", strlen("futex")) && thread->pid == waiter->pid)
		return mine->call == theirs->call && mine->address == theirs->address;
	uint32_t own = reel_own_stack(history, hop->wait->stack);
	return own && !hop->wait->is_borrowed && own == reel_own_stack(history, outer->wait->stack);
}

/** Whether one unbroken stretch of the thread's own work or delays fills half of the range. */
static bool was_held_up_itself(const struct reel_thread_history *thread, const struct reel_interval *wait,
			       uint64_t start)
{
	struct reel_range range = { start, wait->start };
	uint64_t stretch = 0;
	size_t seen = 0;
	for (const struct reel_interval *at = reel_interval_previous(thread, wait);
	     at && at->end > start && seen++ < SEARCH_LIMIT; at = reel_interval_previous(thread, at)) {
		bool is_for_work = is_woken_by_task(at) && (is_idle_wait(at) || at->wait_kind == REEL_WAIT_UNKNOWN);
		if (at->state == REEL_SCHED_RUNNABLE && at->letter != 'R') // That is no work yet.
			continue;
		stretch = is_for_work ? 0 : stretch + reel_overlap_of(at->start, at->end, range);
		if (stretch > (range.end - range.start) / 2)
			return true;
	}
	return false;
}

/** Whether other threads than `next` woke it again and again before this wait, as they do a proxy. */
static bool may_have_served_others(const struct reel_thread_history *thread, const struct reel_interval *wait,
				   uint32_t next, uint64_t start)
{
	enum { OFTEN = 3 };
	size_t seen = 0, woken = 0;
	for (const struct reel_interval *at = reel_interval_previous(thread, wait);
	     at && at->end > start && seen++ < SEARCH_LIMIT && woken < OFTEN; at = reel_interval_previous(thread, at))
		woken += is_woken_by_task(at) && at->waker != next && at->wait_kind == REEL_WAIT_UNKNOWN;
	return woken == OFTEN;
}

/** The earliest that a thread can have sent the request that it waits for: others may run before it blocks. */
static uint64_t request_time(const struct reel_history *history, const struct reel_hop *hop)
{
	const struct reel_thread_history *thread = history->threads.items[hop->thread];
	uint64_t time = hop->wait->start;
	size_t seen = 0;
	for (const struct reel_interval *at = reel_interval_previous(thread, hop->wait);
	     at && at->end == time && at->state != REEL_SCHED_BLOCKED && seen++ < SEARCH_LIMIT;
	     at = reel_interval_previous(thread, at))
		time = at->start;
	return time;
}

enum reel_reach reel_wait_reach(struct reel_history *history, const struct reel_hop *hop, uint32_t next, uint64_t start)
{
	const struct reel_thread_history *thread = history->threads.items[hop->thread];
	const struct reel_interval *wait = hop->wait;
	if (wait->is_birth)
		return REEL_REACH_NEXT;
	if (hop->outer && is_same_lock(history, hop, next))
		return REEL_REACH_NEXT;
	if (!hop->outer || wait->start <= start)
		return REEL_REACH_OWN;
	if (wait->letter == 'I') // A kernel worker's jobs have nothing to do with each other.
		return REEL_REACH_NEXT;
	// The holder of a lock answers for all of its own time, and so does a child that is waited for.
	const struct reel_interval *outer = hop->outer->wait;
	if (!outer->is_borrowed && (outer->wait_kind == REEL_WAIT_LOCK || outer->wait_kind == REEL_WAIT_CHILD))
		return REEL_REACH_OWN;
	if (!is_idle_wait(wait) && wait->wait_kind != REEL_WAIT_UNKNOWN)
		return REEL_REACH_OWN;
	enum reel_reach onward = hop->is_before_hole ? REEL_REACH_HIDDEN : REEL_REACH_NEXT;
	if (reel_wait_is_polling(history, thread, wait))
		return onward;
	// A short wait for work can also be a brush with a lock inside a library, in the middle of a slow job.
	if (was_held_up_itself(thread, wait, start))
		return REEL_REACH_OWN;
	const struct reel_hop *first = hop;
	while (first->outer)
		first = first->outer;
	struct reel_range whole = { REEL_MIN(start, request_time(history, first)), wait->end };
	if (wait->wait_kind == REEL_WAIT_WORK || was_asked_by(history, next, hop->thread, whole, LONGEST_RELAY))
		return onward;
	size_t losses = reel_count_before(&history->losses, after, wait->end);
	if (losses && history->losses.items[losses - 1].before >= whole.start)
		return REEL_REACH_LOST;
	return wait->wait_kind == REEL_WAIT_UNKNOWN && may_have_served_others(thread, wait, next, start) ?
		       REEL_REACH_UNSURE :
		       REEL_REACH_OWN;
}

uint64_t reel_lock_release_time(struct reel_history *history, uint32_t owner, struct reel_range range)
{
	uint64_t first = 0;
	for (uint32_t i = 0; i < history->threads.count; i++) {
		if (history->threads.items[i]->pid != history->threads.items[owner]->pid)
			continue;
		const struct reel_thread_history *thread = reel_waits_prepare(history, i);
		const struct reel_interval *at = reel_interval_before(thread, range.start + 1);
		const struct reel_interval *end = thread->intervals.items + thread->intervals.count;
		for (size_t seen = 0; at && at < end && at->end <= range.end && seen < SEARCH_LIMIT; at++, seen++)
			if (is_woken_by_task(at) && at->waker == owner && at->wait_kind == REEL_WAIT_LOCK &&
			    at->end > range.start)
				first = first && first < at->end ? first : at->end;
	}
	return first;
}
