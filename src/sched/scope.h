/* Which tasks and CPUs a recording is of. Its events can show more than those, and less. */
#pragma once

#include "base/ranges.h"
#include "sched/events.h"

enum reel_sched_tasks {
	REEL_SCHED_ALL_TASKS,
	REEL_SCHED_DESCRIBED_TASKS, // All switches are seen, and the recorded tasks are those that have maps.
	REEL_SCHED_SWITCHING_TASKS, // The recorded tasks have switch records, and only those show their return to a
				    // CPU.
};

/** A zeroed scope is the whole machine. */
struct reel_sched_scope {
	enum reel_sched_tasks tasks;
	bool is_cgroup;		 // All tasks are described, but only the cgroup's are recorded.
	bool has_children;	 // The child of a recorded task is recorded.
	uint32_t excluded_pid;	 // Or 0.
	struct reel_ranges cpus; // Empty for all.
	bool misses_cpus;	 // The switches on the other CPUs are not seen, so a thread may be running there.
};

/** From a file's header. Only its records tell of REEL_SCHED_SWITCHING_TASKS: those of the type SWITCH. */
void reel_sched_scope_read(struct reel_sched_scope *scope, const struct reel_meta *meta);
void reel_sched_scope_release(struct reel_sched_scope *scope);
/** NULL, or why the file cannot tell when its threads get a CPU back. The words follow "the recording". */
const char *reel_sched_lacks_returns(const struct reel_meta *meta);

static inline bool reel_sched_scope_has_cpu(const struct reel_sched_scope *scope, uint32_t cpu)
{
	return REEL_LIKELY(!scope->cpus.ranges.count) || cpu == REEL_NO_ID || reel_ranges_has(&scope->cpus, cpu);
}
