/*
 * The preset `stall`: a wait that is not a wait for work. A switch tells of waits for a CPU, of uninterruptible ones
 * and of stops. Any other wait becomes a stall only when a note about it says so, and then counts from its start.
 */
#pragma once

#include "format/wait_notes.h"
#include "spans/span_state.h"

/** Shorter stalls are left out: every wake-up is followed by one. */
#define REEL_MIN_STALL REEL_MS(1)

/** Both need port->stall. */
struct reel_error *reel_stall_follow_change(struct reel_span_port *port, struct reel_span_thread *thread,
					    const struct reel_sched_change *change);
/** For a note about the thread's present wait. */
struct reel_error *reel_stall_follow_note(struct reel_span_port *port, struct reel_span_thread *thread,
					  const struct reel_wait_note *note);
