/* Decides which thread a wait was for, and whether that thread's part began before the wait did. */
#pragma once

#include "analysis/critical_path/tally.h"

enum reel_owner_certainty {
	REEL_OWNER_CERTAIN,
	REEL_OWNER_LIKELY, // The only thread of the owning process that was not idle.
	REEL_OWNER_VAGUE,
};

enum reel_reach {
	REEL_REACH_OWN,	   // The waiting thread's.
	REEL_REACH_NEXT,   // The next thread's: the waiting one only passed its work or its lock on.
	REEL_REACH_HIDDEN, // The wake-up that led to the reply may be a later one, which the recording misses.
	REEL_REACH_LOST,   // The events that would tell were lost.
	REEL_REACH_UNSURE, // Only the wait's stack would tell.
};

/** The task that ended the wait and is worth following; or REEL_NO_THREAD, with the cause in *finding. */
uint32_t reel_wait_judge(struct reel_history *history, const struct reel_hop *hop, struct reel_attribution *finding);
/**
 * The thread that a note names as the owner, or REEL_NO_THREAD. For a process it is the one thread that was not idle in
 * `range`, or else its main thread.
 */
uint32_t reel_wait_owner(struct reel_history *history, const struct reel_wait_sighting *note, struct reel_range range,
			 enum reel_owner_certainty *certainty);
/** Whose the time before the wait is, back to `start`. */
enum reel_reach reel_wait_reach(struct reel_history *history, const struct reel_hop *hop, uint32_t next,
				uint64_t start);
/** When `owner` first woke a thread that waited for a lock, within `range`; or 0. */
uint64_t reel_lock_release_time(struct reel_history *history, uint32_t owner, struct reel_range range);
