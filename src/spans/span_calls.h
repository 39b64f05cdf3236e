/*
 * Spans of the calls of one function: "uprobe:F -> uretprobe:F". A return is paired with the entry that had the same
 * stack pointer in the same process, or in Go the same depth in the same goroutine. That holds through recursion,
 * signal handlers and coroutines, also those that move between threads.
 *
 * A call that an exception or longjmp leaves has no return. It is certainly over once its frame is used again. That
 * its thread is seen higher up the stack proves nothing alone, as a coroutine may have been switched out. So the event
 * unwind:PATH tells when the program throws, catches or jumps, and a call that seems to have been left stays in the
 * table until it is certain, in case it returns after all.
 */
#pragma once

#include "spans/span_port.h"

/** Whether the definition is of that kind, and the recording's events have stack pointers. */
bool reel_span_is_of_calls(const struct reel_meta *meta, const struct reel_span_definition *definition);
struct reel_error *reel_span_bind_calls(struct reel_span_port *port, struct reel_span_rule *rule,
					struct reel_span_stacks *stacks);
/** After reel_span_bind_pairs: lets a longjmp unwind a span from one USDT marker to another. Others are left alone. */
struct reel_error *reel_span_bind_marker_jumps(struct reel_span_port *port, struct reel_span_rule *rule,
					       struct reel_span_stacks *stacks);
