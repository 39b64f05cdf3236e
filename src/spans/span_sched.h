/* The scheduler's presets: offcpu, wakeup and sched-stat. They share what is known of each thread's whereabouts. */
#pragma once

#include "spans/span_port.h"

struct reel_error *reel_span_bind_sched(struct reel_span_port *port, struct reel_span_rule *rule,
					struct reel_span_stacks *stacks);
/** For SWITCH and SWITCH_CPU_WIDE records. */
struct reel_error *reel_span_follow_switch(struct reel_span_port *port, const struct reel_record *record);
