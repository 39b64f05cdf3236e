/* Turns options into the complete attrs that will be opened. Nothing here opens an event. */
#pragma once

#include "capture/abilities.h"
#include "capture/spec.h"

struct reel_plan {
	struct reel_specs specs; // The events asked for, then those of other roles, and last the tracker.
	struct reel_attr common; // What all attrs share: the fields of a trailer, and the clock.
	bool cpu_wide;		 // The target is all tasks.
	bool has_witness;	 // The tracker, or a spec for that purpose, is opened for all tasks.
	bool waits_for_exec;	 // The target is a command.
	bool pids_may_be_gone;	 // As in the options.
};

/** `plan` starts zeroed. */
struct reel_error *reel_plan_make(const struct reel_capture_options *options, struct reel_machine *machine,
				  const struct reel_abilities *abilities, struct reel_plan *plan);
/** The size of each ring, for `cpus` of them. */
size_t reel_plan_sample_ring_size(const struct reel_plan *plan, size_t cpus);
size_t reel_plan_task_ring_size(size_t cpus);
void reel_plan_release(struct reel_plan *plan);

/** Whether the spec is opened once for each CPU, rather than for each thread too. */
static inline bool reel_plan_is_cpu_wide(const struct reel_plan *plan, const struct reel_spec *spec)
{
	return plan->cpu_wide || spec->scope != REEL_SCOPE_TARGET;
}

static inline struct reel_spec *reel_plan_tracker(const struct reel_plan *plan)
{
	return *reel_vec_last(&plan->specs.list);
}
