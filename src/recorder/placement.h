/* Which thread drains which ring, and on which CPUs it runs. */
#pragma once

#include "base/ranges.h"
#include "recorder/source.h"

struct reel_drain_group {
	REEL_VEC(size_t) rings;	 // Indexes in the source.
	struct reel_ranges cpus; // Empty: anywhere.
};

/** A vector as in base/vec.h, with one group for each thread. */
struct reel_drain_groups {
	struct reel_drain_group *items;
	size_t count, capacity;
};

/**
 * `rule` is NULL for one thread, "cpu", "core", "package", "numa", or perf's "CPUS/AFFINITY:CPUS/AFFINITY...".
 * Rings that such a list leaves out share one more thread.
 */
struct reel_error *reel_drain_groups_choose(struct reel_ring_source *source, const char *rule,
					    struct reel_drain_groups *groups);
/** Checks a rule's syntax alone. */
struct reel_error *reel_drain_groups_check(const char *rule);
/** Moves the calling thread there, as far as it is allowed to go. */
void reel_drain_group_enter(const struct reel_drain_group *group);
void reel_drain_groups_release(struct reel_drain_groups *groups);
