/* Gives a thread's waits their stacks and kinds, and joins the timed pieces of one wait. */
#pragma once

#include "analysis/critical_path/notes.h"

/** Sets the kind of a wait, and its stack if it was seen meanwhile. */
void reel_wait_describe(struct reel_history *history, const struct reel_thread_history *thread,
			struct reel_interval *wait);
/** Does its work once for each thread, and must come before the thread's intervals are read. */
const struct reel_thread_history *reel_waits_prepare(struct reel_history *history, uint32_t number);
/** Whether the wait is known to be an event loop's, which waits on many things at once. */
bool reel_wait_is_polling(const struct reel_history *history, const struct reel_thread_history *thread,
			  const struct reel_interval *wait);
/** "mutex", "pipe", "child" and so on; "" if that is not known. */
const char *reel_wait_object_name(const struct reel_thread_history *thread, const struct reel_interval *wait);

/** Whether a timer may have ended the wait, so that it can be one piece of a longer one. */
static inline bool reel_waker_may_be_timer(unsigned kind)
{
	return kind == REEL_WAKER_TIMER || kind == REEL_WAKER_IRQ;
}
