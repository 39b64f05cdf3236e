/* Ties definitions to the events of one file, and declares the events that their spans go to. */
#pragma once

#include "spans/span_state.h"

/** What a definition needs that the port's events lack is an error with REEL_ERR_UNSUPPORTED. */
struct reel_error *reel_span_port_bind(struct reel_span_port *port, struct reel_span_rule *rule);
