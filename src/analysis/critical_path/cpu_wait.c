#include "analysis/critical_path/cpu_wait.h"

/** An idle CPU takes less than this to wake up. */
#define IDLE_EXIT REEL_MS(2)
/** No shorter wait is put down to a quota. */
#define SHORTEST_THROTTLE REEL_US(500)
/** A throttled thread gets a CPU within this time of the period's end, and a note is written within it. */
#define NOTE_SLACK REEL_MS(30)
/** Notes further from a wait than this say nothing about it. */
#define NOTE_REACH REEL_SECONDS(2)

static uint64_t idle_time(const struct reel_history *history, uint32_t cpu, struct reel_range range)
{
	if (cpu >= history->cpus.count)
		return UINT64_MAX;
	const struct reel_cpu_turns *turns = &history->cpus.items[cpu];
	uint64_t idle = 0;
	for (size_t i = reel_count_before(turns, start, range.end); i-- && turns->items[i].end > range.start;)
		idle += turns->items[i].thread ? 0 : reel_overlap_of(turns->items[i].start, turns->items[i].end, range);
	return idle;
}

/**
 * The CPU in whose queue the thread waited. One that was preempted stays where it was until it is moved, and one that
 * was woken is queued where it will run. If the other of the two was busier, it was moved from there.
 */
static uint32_t queue_of(const struct reel_history *history, const struct reel_hop *hop)
{
	const struct reel_thread_history *thread = history->threads.items[hop->thread];
	const struct reel_interval *wait = hop->wait, *next = wait + 1;
	bool runs_next = next < thread->intervals.items + thread->intervals.count && next->start == wait->end;
	uint32_t last_cpu = wait->cpu, next_cpu = runs_next ? next->cpu : last_cpu;
	uint32_t likely = wait->letter == 'R' ? last_cpu : next_cpu, other = wait->letter == 'R' ? next_cpu : last_cpu;
	struct reel_range range = { wait->start, wait->end };
	if (likely == other || (wait->letter == 'R' && likely < history->cpus.count))
		return likely;
	uint64_t idle = idle_time(history, likely, range);
	return idle > IDLE_EXIT && idle_time(history, other, range) < idle / 2 ? other : likely;
}

/** Whether the wait is among the thread's `count` longest for a CPU that end in `range`. A period throttles it once. */
static bool is_among_longest(const struct reel_thread_history *thread, const struct reel_interval *wait,
			     struct reel_range range, uint64_t count)
{
	uint64_t longer = 0;
	for (const struct reel_interval *other = reel_interval_before(thread, range.end);
	     other && other->end > range.start && longer < count; other = reel_interval_previous(thread, other))
		longer += other->state == REEL_SCHED_RUNNABLE && other->end - other->start > wait->end - wait->start;
	return longer < count;
}

/** How much of the wait's end the notes put down to a quota. A note counts a stretch once it is over. */
static uint64_t throttled_time(const struct reel_history *history, const struct reel_hop *hop, const char **cgroup)
{
	const struct reel_thread_history *thread = history->threads.items[hop->thread];
	const struct reel_interval *wait = hop->wait;
	uint64_t length = wait->end - wait->start, throttled = 0;
	if (length < SHORTEST_THROTTLE)
		return 0;
	const struct reel_throttle_note *near = NULL;
	bool is_after_notes = true;
	uint64_t from = reel_sub_saturating(wait->start, NOTE_REACH);
	for (size_t i = reel_count_before(&history->throttles, time, from); i < history->throttles.count; i++) {
		const struct reel_throttle_note *note = &history->throttles.items[i];
		if (note->time > wait->end + 2 * NOTE_REACH)
			break;
		if (note->pid != thread->pid)
			continue;
		near = note->throttled && note->periods && (!near || note->time <= wait->end) ? note : near;
		is_after_notes &= note->time <= wait->end;
		struct reel_range counted = { note->since, note->time + NOTE_SLACK };
		if (note->time > wait->start && note->since < wait->end + REEL_MS(1) &&
		    is_among_longest(thread, wait, counted, REEL_MAX(note->periods, 1U))) {
			throttled = reel_add_saturating(throttled, note->throttled);
			*cgroup = note->cgroup;
		}
	}
	// No note counts a stretch that began before the recording, or that ends with it. Like ones nearby are
	// evidence.
	bool is_first = wait == thread->intervals.items && !wait->letter;
	bool is_last = is_after_notes && history->end - wait->end < REEL_MS(150);
	if (!throttled && near && (is_first || is_last) && length >= near->throttled / near->periods / 4) {
		*cgroup = near->cgroup;
		return length;
	}
	// What little remains is the way back onto the CPU.
	return throttled >= length - length / 16 ? length : throttled;
}

static void blame_holders(struct reel_cause_tally *tally, const struct reel_hop *hop, struct reel_range range)
{
	const struct reel_history *history = tally->history;
	uint32_t cpu = queue_of(history, hop);
	static const struct reel_cpu_turns none;
	const struct reel_cpu_turns *turns = cpu < history->cpus.count ? &history->cpus.items[cpu] : &none;
	struct reel_attribution unseen = { REEL_CAUSE_CPU_WAIT, REEL_GAP_NO_HOLDER, .thread = REEL_NO_THREAD,
					   .cpu = cpu };
	for (size_t i = reel_count_before(turns, start, range.end); i-- && turns->items[i].end > range.start;) {
		const struct reel_cpu_turn *turn = &turns->items[i];
		struct reel_range held = { REEL_MAX(turn->start, range.start), REEL_MIN(turn->end, range.end) };
		if (held.end <= held.start)
			continue;
		unseen.range = (struct reel_range){ held.end, range.end };
		reel_tally_finding(tally, hop, unseen);
		struct reel_attribution finding = { REEL_CAUSE_CPU_WAIT, .range = held, .thread = turn->thread,
						    .cpu = cpu };
		uint64_t whole = reel_overlap_of(turn->start, turn->end,
						 (struct reel_range){ hop->wait->start, hop->wait->end });
		if (!turn->thread && whole > IDLE_EXIT)
			finding = (struct reel_attribution){ REEL_CAUSE_UNKNOWN, REEL_GAP_IDLE_CPU, held,
							     .thread = hop->thread };
		reel_tally_finding(tally, hop, finding);
		range.end = held.start;
	}
	unseen.range = range;
	reel_tally_finding(tally, hop, unseen);
}

void reel_cpu_wait_attribute(struct reel_cause_tally *tally, const struct reel_hop *hop, struct reel_range range)
{
	const char *cgroup = NULL;
	uint64_t from = hop->wait->end - throttled_time(tally->history, hop, &cgroup);
	from = REEL_MIN(REEL_MAX(from, range.start), range.end);
	if (from < range.end) {
		// A quota stops a thread in the middle of its work, which its last sample shows.
		const struct reel_thread_history *thread = tally->history->threads.items[hop->thread];
		size_t samples =
			hop->wait->letter == 'R' ? reel_count_before(&thread->samples, time, hop->wait->start) : 0;
		bool is_recent = samples && hop->wait->start - thread->samples.items[samples - 1].time < REEL_MS(20);
		reel_tally_finding(
			tally, hop->outer,
			(struct reel_attribution){
				REEL_CAUSE_THROTTLED, .range = { from, range.end }, .thread = hop->thread,
				.stack = is_recent ? thread->samples.items[samples - 1].stack : REEL_STACK_ROOT,
				.object = cgroup });
	}
	range.end = from;
	if (range.end <= range.start)
		return;
	blame_holders(tally, hop, range);
	reel_tally_hop(tally, hop, range, REEL_NO_THREAD);
}
