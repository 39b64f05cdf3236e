/* Call chains from the registers and stack copies of `--call-graph dwarf`, for x86-64 and arm64. */
#pragma once

#include "format/sample.h"
#include "tasks/tasks.h"

struct reel_resolver;

/**
 * Replaces sample->callchain by one that goes on into user space, valid until the resolver's next unwinding or stack.
 * As in perf, its return addresses are moved back by one byte, into their calls. A sample that has nothing to unwind,
 * or that has a user chain already, is left as it is.
 */
void reel_resolver_unwind(struct reel_resolver *resolver, const struct reel_tasks *tasks,
			  const struct reel_record *record, struct reel_sample *sample);

/** Whether the event's samples have stack copies, from an architecture that we can unwind. */
bool reel_unwind_applies(const struct reel_event *event);
/** If so, changes `attr`, the event's, to describe samples with whole call chains and no registers or stack copies. */
void reel_unwind_edit_attr(const struct reel_event *event, struct reel_attr *attr);
