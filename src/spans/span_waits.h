/* The presets offcpu, wakeup and cpu-wait, which follow the scheduler model's changes. */
#pragma once

#include "spans/span_state.h"

/** The model's callback. `context` is the engine. */
struct reel_error *reel_span_follow_change(void *context, const struct reel_sched_change *change);
/** Starts a span now that is keyed by its thread. NULL when memory runs out. */
struct reel_open_span *reel_span_open_wait(struct reel_span_port *port, struct reel_span_rule *rule,
					   struct reel_span_thread *thread, uint32_t cpu);
