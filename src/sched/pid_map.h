/* Thread ids across pid namespaces. */
#pragma once

#include "base/table.h"
#include "format/record.h"

/**
 * Payloads name tasks by their ids in the first pid namespace, and samples by those in the recorder's. Each sample of
 * a tracepoint gives both for one task, and from those this translates. A zeroed map is empty.
 */
struct reel_pid_map {
	bool differs; // The recorder was in another namespace.
	struct reel_table local;
};

bool reel_pid_map_store(struct reel_pid_map *map, uint32_t kernel_id, uint32_t tid);

/** `tid` is a sample's, and `kernel_id` its common_pid. False when memory runs out. */
static inline bool reel_pid_map_learn(struct reel_pid_map *map, uint32_t kernel_id, uint32_t tid)
{
	return REEL_LIKELY(kernel_id == tid && !map->differs) || reel_pid_map_store(map, kernel_id, tid);
}

/** REEL_NO_ID for a task outside the recorder's namespace, or one that has had no sample yet. */
static inline uint32_t reel_pid_map_local(const struct reel_pid_map *map, uint32_t kernel_id)
{
	if (REEL_LIKELY(!map->differs) || !kernel_id)
		return kernel_id;
	const union reel_value *tid = reel_table_find(&map->local, kernel_id);
	return tid ? (uint32_t)tid->number : REEL_NO_ID;
}

/** For a task that has died. */
void reel_pid_map_forget(struct reel_pid_map *map, uint32_t kernel_id);
void reel_pid_map_release(struct reel_pid_map *map);
