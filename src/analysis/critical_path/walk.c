#include "analysis/critical_path/walk.h"

#include "analysis/critical_path/cpu_wait.h"
#include "analysis/critical_path/waits.h"
#include "analysis/critical_path/wakers.h"

/** The longest chain of threads, each waiting for the next. It bounds the recursion. */
enum { MOST_HOPS = 2000 };

/**
 * Where a walk has stopped. All later time is attributed. If `resumer` is set, the thread of that hop gave the work
 * that was being followed, and its walk goes on from `time`.
 */
struct progress {
	uint64_t time;
	const struct reel_hop *resumer;
};

static struct progress walk(struct reel_cause_tally *tally, const struct reel_hop *outer, uint32_t number,
			    struct reel_range range);

static void add_gap(struct reel_cause_tally *tally, const struct reel_hop *outer, uint32_t number,
		    struct reel_range range)
{
	const struct reel_history *history = tally->history;
	const struct reel_thread_history *thread = history->threads.items[number];
	struct reel_attribution finding = { REEL_CAUSE_UNKNOWN, REEL_GAP_UNRECORDED, range, .thread = number };
	size_t losses = reel_count_before(&history->losses, after, range.end);
	if (losses && (history->sees_all_switches || thread->is_recorded))
		finding.gap = REEL_GAP_LOST;
	if (thread->died && thread->died <= range.start) {
		// A task's own events end a little before it wakes its parent.
		bool is_exiting = outer && outer->wait->waker == number;
		finding.kind = is_exiting ? REEL_CAUSE_RUNNING : REEL_CAUSE_UNKNOWN;
		finding.gap = is_exiting ? REEL_GAP_NONE : REEL_GAP_OWNER_GONE;
	}
	reel_tally_finding(tally, outer, finding);
}

/** The hop in which the chain has already met this thread in the wait that it has just before `time`. */
static const struct reel_hop *find_cycle(struct reel_history *history, const struct reel_hop *hop, uint32_t thread,
					 uint64_t time)
{
	const struct reel_interval *wait = reel_interval_before(reel_waits_prepare(history, thread), time);
	while (hop && hop->wait != wait)
		hop = hop->outer;
	return hop;
}

/** A cycle of waits is a deadlock if none of them ever ended, and no other thread could end one. */
static bool is_deadlock(const struct reel_hop *hop, const struct reel_hop *first)
{
	while (hop != first && hop->wait->is_open && !hop->is_guessed)
		hop = hop->outer;
	return hop->wait->is_open && !hop->is_guessed;
}

/** The hop of an outer thread that is followed to before its wait, if no hop between must be returned to. */
static const struct reel_hop *find_resumer(const struct reel_hop *hop, uint32_t thread, uint64_t time)
{
	for (hop = hop->outer; hop && hop->reaches_back; hop = hop->outer)
		if (hop->thread == thread && time <= hop->wait->start)
			return hop;
	return NULL;
}

static struct progress follow(struct reel_cause_tally *tally, const struct reel_hop *hop, uint32_t next,
			      struct reel_range range)
{
	const struct reel_hop *cycle = find_cycle(tally->history, hop, next, range.end);
	struct reel_attribution finding = { REEL_CAUSE_UNKNOWN, REEL_GAP_NO_WAKER, range, hop->thread,
					    .stack = hop->wait->stack };
	if (cycle && is_deadlock(hop, cycle)) {
		// The cause is the thread that closes the cycle, with the chain up to and including its own wait.
		finding.kind = REEL_CAUSE_DEADLOCK;
		finding.gap = REEL_GAP_NONE;
		finding.range.start = REEL_MAX(range.start, cycle->wait->start);
		finding.cycle_start = cycle->depth;
		reel_tally_finding(tally, hop, finding);
		return (struct progress){ finding.range.start, NULL };
	}
	if (!cycle && hop->depth < MOST_HOPS)
		return walk(tally, hop, next, range);
	finding.gap = cycle ? (hop->wait->is_open ? REEL_GAP_UNFINISHED : REEL_GAP_NO_WAKER) : REEL_GAP_TOO_DEEP;
	finding.range.start = REEL_MAX(range.start, hop->wait->start);
	reel_tally_finding(tally, hop, finding);
	return (struct progress){ finding.range.start, NULL };
}

/** The latest note of a lock wait before `time` that names another owner than `holder`. */
static const struct reel_wait_sighting *earlier_owner(const struct reel_history *history, const struct reel_hop *hop,
						      uint32_t holder, struct reel_range range)
{
	const struct reel_thread_history *thread = history->threads.items[hop->thread];
	for (size_t i = reel_count_before(&thread->sightings, time, range.end); i--;) {
		const struct reel_wait_sighting *note = &thread->sightings.items[i];
		if (note->time <= REEL_MAX(range.start, hop->wait->start))
			break;
		bool has_owner = note->owner_tid != REEL_NO_ID || note->owner_pid != REEL_NO_ID;
		if (has_owner && (note->object == REEL_ON_MUTEX || note->object == REEL_ON_FILE_LOCK) &&
		    !reel_note_names(history, note, holder))
			return note;
	}
	return NULL;
}

/** Follows `next`, and before it each thread that the notes name as an earlier holder of the lock. */
static struct progress follow_holders(struct reel_cause_tally *tally, const struct reel_hop *hop, uint32_t next,
				      struct reel_range range)
{
	struct reel_history *history = tally->history;
	for (const struct reel_wait_sighting *note; (note = earlier_owner(history, hop, next, range));) {
		enum reel_owner_certainty certainty;
		uint32_t owner =
			reel_wait_owner(history, note, (struct reel_range){ range.start, note->time }, &certainty);
		if (owner == REEL_NO_THREAD || certainty == REEL_OWNER_VAGUE || owner == hop->thread)
			break;
		uint64_t released =
			reel_lock_release_time(history, owner, (struct reel_range){ note->time, range.end });
		struct progress progress = { released && released < range.end ? released : note->time, NULL };
		progress = follow(tally, hop, next, (struct reel_range){ progress.time, range.end });
		if (progress.resumer)
			return progress;
		range.end = progress.time;
		next = owner;
	}
	return follow(tally, hop, next, range);
}

/** `range` ends within the wait, and may start before it. */
static struct progress explain_wait(struct reel_cause_tally *tally, struct reel_hop *hop, struct reel_range range)
{
	struct reel_history *history = tally->history;
	const struct reel_interval *wait = hop->wait;
	struct reel_attribution finding = { .range = { REEL_MAX(range.start, wait->start), range.end } };
	uint32_t next = reel_wait_judge(history, hop, &finding);
	bool is_woken = next != REEL_NO_THREAD;
	enum reel_owner_certainty certainty = REEL_OWNER_CERTAIN;
	// A wait that timed out, or that nothing ended, was for its owner.
	if (!is_woken && (finding.kind == REEL_CAUSE_UNKNOWN ||
			  (finding.kind == REEL_CAUSE_TIMER && wait->wait_kind != REEL_WAIT_SLEEP)))
		next = reel_wait_owner(history, reel_wait_note(history->threads.items[hop->thread], wait, range.end),
				       finding.range, &certainty);
	if (next == REEL_NO_THREAD) {
		reel_tally_finding(tally, hop->outer, finding);
		return (struct progress){ finding.range.start, NULL };
	}
	struct progress progress = { finding.range.start, NULL };
	enum reel_reach reach = REEL_REACH_OWN;
	hop->is_guessed = certainty != REEL_OWNER_CERTAIN;
	if (certainty == REEL_OWNER_VAGUE) {
		reel_tally_finding(tally, hop,
				   (struct reel_attribution){ REEL_CAUSE_UNKNOWN, REEL_GAP_NO_THREAD, finding.range,
							      .thread = next });
	} else {
		const struct reel_hop *resumer =
			is_woken && range.end == wait->end ? find_resumer(hop, next, range.end) : NULL;
		if (resumer)
			return (struct progress){ range.end, resumer };
		reach = is_woken ? reel_wait_reach(history, hop, next, range.start) : REEL_REACH_OWN;
		if (reach == REEL_REACH_HIDDEN) {
			reel_tally_finding(tally, hop->outer,
					   (struct reel_attribution){ REEL_CAUSE_UNKNOWN, REEL_GAP_NO_WAKER, range,
								      hop->thread, .stack = wait->stack });
			return (struct progress){ range.start, NULL };
		}
		hop->reaches_back = reach == REEL_REACH_NEXT;
		progress = follow_holders(tally, hop, next, hop->reaches_back ? range : finding.range);
	}
	reel_tally_hop(tally, hop, (struct reel_range){ progress.time, range.end }, is_woken ? next : REEL_NO_THREAD);
	if (reach == REEL_REACH_LOST || reach == REEL_REACH_UNSURE) {
		finding = (struct reel_attribution){ REEL_CAUSE_UNKNOWN,
						     reach == REEL_REACH_LOST ? REEL_GAP_LOST : REEL_GAP_NO_STACK,
						     { range.start, progress.time },
						     .thread = hop->thread };
		reel_tally_finding(tally, hop->outer, finding);
		progress.time = range.start;
	}
	progress.resumer = progress.resumer == hop ? NULL : progress.resumer;
	return progress;
}

static struct progress walk(struct reel_cause_tally *tally, const struct reel_hop *outer, uint32_t number,
			    struct reel_range range)
{
	const struct reel_thread_history *thread = reel_waits_prepare(tally->history, number);
	bool has_hole = false;
	while (range.end > range.start && !tally->history->failed) {
		const struct reel_interval *interval = reel_interval_before(thread, range.end);
		if (!interval || interval->end < range.end) {
			uint64_t start = REEL_MAX(range.start, interval ? interval->end : 0);
			add_gap(tally, outer, number, (struct reel_range){ start, range.end });
			has_hole |= !thread->died || thread->died > start;
			range.end = start;
			continue;
		}
		struct reel_hop hop = { outer, number, outer ? outer->depth + 1 : 0, .wait = interval,
					.is_before_hole = has_hole };
		has_hole |= interval->state == REEL_SCHED_BLOCKED && !interval->waker_kind && !interval->is_open;
		struct reel_range part = { REEL_MAX(range.start, interval->start), range.end };
		struct progress progress = { part.start, NULL };
		if (interval->state == REEL_SCHED_RUNNING)
			reel_tally_finding(
				tally, outer,
				(struct reel_attribution){ REEL_CAUSE_RUNNING, .range = part, .thread = number });
		else if (interval->state == REEL_SCHED_RUNNABLE)
			reel_cpu_wait_attribute(tally, &hop, part);
		else
			progress = explain_wait(tally, &hop, range);
		if (progress.resumer)
			return progress;
		range.end = progress.time;
	}
	return (struct progress){ range.start, NULL };
}

void reel_walk_thread(struct reel_cause_tally *tally, uint32_t thread, struct reel_range range)
{
	walk(tally, NULL, thread, range);
}
