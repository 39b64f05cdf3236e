/* Spans that a key pairs: those that users define, deltas, and the presets syscall, block and irq. */
#pragma once

#include "spans/span_port.h"

struct reel_error *reel_span_bind_pairs(struct reel_span_port *port, struct reel_span_rule *rule,
					struct reel_span_stacks *stacks);
