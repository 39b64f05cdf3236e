/* Ties the scheduler's presets to a file's events, and makes sched-stat. span_waits.h makes the others. */
#pragma once

#include "spans/span_port.h"

struct reel_error *reel_span_bind_sched(struct reel_span_port *port, struct reel_span_rule *rule,
					struct reel_span_stacks *stacks);
