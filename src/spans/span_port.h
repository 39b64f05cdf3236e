/* Hooks on the events of one file. */
#pragma once

#include "spans/span_state.h"

/** Allocates a zeroed struct of `size` bytes that starts with a hook, and adds it behind the event's others. */
struct reel_error *reel_span_port_hook(struct reel_span_port *port, const struct reel_event *event, size_t size,
				       reel_span_hook_fn *run, struct reel_span_hook **hook);
/** Fails unless the event is there, and its samples have what spans need. */
struct reel_error *reel_span_port_event(const struct reel_span_port *port, const char *name,
					const struct reel_event **event);
void reel_span_port_release(struct reel_span_port *port);

/** The events that the spans of a definition, and their companions, take their stacks from. Either may be NULL. */
struct reel_span_stacks {
	const struct reel_event *span, *waker;
	bool has_more; // Its spans are calls, or keep these arguments.
	struct reel_span_arguments arguments;
};
