#include "sched/pid_map.h"

enum { MAX_TRANSLATED = 1 << 20 };

bool reel_pid_map_store(struct reel_pid_map *map, uint32_t kernel_id, uint32_t tid)
{
	// A dying task has lost its tid already, and the idle task has 0 everywhere.
	if (kernel_id == REEL_NO_ID || tid == REEL_NO_ID || !kernel_id)
		return true;
	map->differs = true;
	if (!tid) {
		reel_pid_map_forget(map, kernel_id);
		return true;
	}
	if (map->local.count >= MAX_TRANSLATED) // Deaths went unseen. The living come back with their next sample.
		reel_table_clear(&map->local);
	union reel_value *slot = reel_table_put(&map->local, kernel_id);
	if (slot)
		slot->number = tid;
	return slot;
}

void reel_pid_map_forget(struct reel_pid_map *map, uint32_t kernel_id)
{
	reel_table_remove(&map->local, kernel_id);
}

void reel_pid_map_release(struct reel_pid_map *map)
{
	reel_table_release(&map->local);
	map->differs = false;
}
