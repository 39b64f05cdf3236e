/*
 * While recording a cgroup: finds the threads that were moved out of it during a wait. No event tells of the move, and
 * their return to a CPU is not recorded, so they would seem to wait for a CPU for ever.
 */
#pragma once

#include "os/cgroups.h"
#include "sched/model.h"

struct reel_span_cgroup {
	const char *list; // Borrowed; as -G takes it.
	struct reel_cgroup_mount mount;
	uint64_t checked_until;
};

/** Asks /proc about the threads that seem to wait for a CPU at `time`, and dismisses those that are elsewhere. */
struct reel_error *reel_span_cgroup_check(struct reel_span_cgroup *cgroup, struct reel_sched *sched,
					  const struct reel_sched_source *source, uint64_t time);
