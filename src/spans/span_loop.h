/* The preset `loop`: one turn of an event loop, from the return of epoll_wait, poll or their kin to the next such call.
 */
#pragma once

#include "spans/span_port.h"

#define REEL_LOOP_START_EVENT "raw_syscalls:sys_exit"
#define REEL_LOOP_END_EVENT "raw_syscalls:sys_enter"

struct reel_error *reel_span_bind_loop(struct reel_span_port *port, struct reel_span_rule *rule,
				       struct reel_span_stacks *stacks);
/** Appends the kernel's filter that passes only those calls, by this machine's numbers. */
void reel_loop_filter(struct reel_buffer *filter);
