/*
 * When each thread ran, waited for a CPU and was blocked, as its offcpu spans tell: it ran between them.
 * Those spans are the waits that sched/model.h finds. Lanes read them, and not the model, because a file can have
 * stored spans without the scheduler's events, and because a second run of the model would take much time.
 * Past a budget, changes of state that lie close together are merged. Times count from the start of the recording.
 */
#pragma once

#include "analysis/overview/cpu_load.h"
#include "base/vec.h"

enum reel_thread_state { REEL_STATE_RUNNING, REEL_STATE_WAITING, REEL_STATE_BLOCKED, REEL_THREAD_STATES };

struct reel_lane_segment {
	uint64_t start, end;
	uint64_t times[REEL_THREAD_STATES];
};

struct reel_wait {
	uint64_t left, ready, back; // When the thread left its CPU, became runnable, and got a CPU.
	uint32_t cpu;		    // That it left.
};

/** A zeroed lane is empty. */
struct reel_lane {
	uint64_t clock; // It has run since then, or its segments end there.
	uint64_t last_seen;
	uint32_t last_cpu;
	bool has_clock;
	bool is_followed;  // Its waits are recorded. A thread from outside can show up only because it woke another.
	bool ends_blocked; // Its last wait had no part spent waiting for a CPU.
	struct reel_lane_segment latest; // Not yet among the segments. Its end is 0 if there is none.
	REEL_VEC(struct reel_lane_segment) segments;
};

struct reel_lanes {
	REEL_VEC(struct reel_lane) lanes; // The caller adds them.
	struct reel_cpu_load *load;	  // Borrowed; gets the running time.
	bool has_every_wait;		  // Otherwise nothing is known of the time between waits.
	uint64_t duration;
	size_t budget, count; // Of segments.
	uint64_t resolution;  // 0 while nothing is merged.
	uint64_t last_loss;   // The caller sets it. A wait may have been lost before then.
};

/** The thread was on a CPU at this time. `is_followed` if only the recorded threads give such samples. */
static inline void reel_lane_see(struct reel_lane *lane, uint64_t time, uint32_t cpu, bool is_followed)
{
	lane->is_followed |= is_followed;
	if (REEL_UNLIKELY(!lane->has_clock)) {
		lane->clock = time;
		lane->has_clock = true;
	}
	lane->last_seen = time;
	lane->last_cpu = cpu;
}

/** Fetches the place of its next segment, once the lane itself is in the cache. */
static inline void reel_lane_prefetch_end(const struct reel_lane *lane)
{
	if (lane->segments.count < lane->segments.capacity) {
		const struct reel_lane_segment *next = &lane->segments.items[lane->segments.count];
		__builtin_prefetch(next, 1);
		__builtin_prefetch(&next->times[REEL_THREAD_STATES - 1], 1);
	}
}

/* These give false when memory runs out. */

bool reel_lanes_wait(struct reel_lanes *lanes, struct reel_lane *lane, const struct reel_wait *wait);
/** A wakeup span. It matters only after a stored offcpu span that lacks the field cpu_wait. */
bool reel_lanes_wake(struct reel_lanes *lanes, struct reel_lane *lane, uint64_t woken, uint64_t back);
/** For a gap between inputs: each thread has run until it was last seen, and nothing is known from there on. */
bool reel_lanes_interrupt(struct reel_lanes *lanes);
/** At the end: writes out what the lane still holds back. */
bool reel_lanes_close(struct reel_lanes *lanes, struct reel_lane *lane);
/** Merges segments until they are within the budget, as far as that can be done. */
void reel_lanes_fit(struct reel_lanes *lanes);
void reel_lanes_release(struct reel_lanes *lanes);
