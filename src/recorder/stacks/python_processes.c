#include "recorder/stacks/python_processes.h"

#include <errno.h>
#include <fnmatch.h>
#include <signal.h>

#include "symbols/files/identity.h"

#define MAX_IMAGES 1024
#define LEAST_TO_PRUNE 64

struct process {
	struct reel_python_mappings mappings;
	uint64_t time; // Of the latest record about it.
};

void reel_prune_ended(struct reel_table *by_pid, size_t *count_when_pruned, void (*free_value)(void *value))
{
	if (by_pid->count < 2 * *count_when_pruned + LEAST_TO_PRUNE)
		return;
	REEL_LOCAL_VEC(uint64_t) ended = { 0 };
	REEL_EACH_ENTRY(slot, by_pid) {
		// This only asks whether it exists, and sends nothing.
		if (kill((pid_t)slot->key, 0) && errno == ESRCH && !reel_vec_push(&ended, slot->key))
			break;
	}
	REEL_EACH(pid, &ended) {
		free_value(reel_table_get(by_pid, *pid));
		reel_table_remove(by_pid, *pid);
	}
	*count_when_pruned = by_pid->count;
}

static struct process *obtain(struct reel_python_processes *processes, uint32_t pid)
{
	reel_prune_ended(&processes->by_pid, &processes->count_when_pruned, free);
	union reel_value *slot = reel_table_put(&processes->by_pid, pid);
	if (slot && !slot->pointer && !(slot->pointer = calloc(1, sizeof(struct process)))) {
		reel_table_remove(&processes->by_pid, pid);
		return NULL;
	}
	return slot ? slot->pointer : NULL;
}

static bool see_map(struct reel_python_processes *processes, const struct reel_mmap_record *map, uint64_t time)
{
	const char *name = reel_path_base_name(map->path);
	if (map->path[0] != '/' || map->misc & REEL_MISC_MMAP_DATA || processes->images.count >= MAX_IMAGES ||
	    (fnmatch("python*", name, 0) && fnmatch("libpython[0-9]*", name, 0) &&
	     fnmatch("platform-python*", name, 0)))
		return false;
	struct process *process = obtain(processes, map->pid);
	// The reference is never dropped, so other threads may use the image.
	struct reel_image *image = reel_image_get(&processes->images, REEL_IMAGE_USER, map->path, &map->identity);
	if (!process || !image)
		return false;
	struct reel_python_mappings *mappings = &process->mappings;
	for (size_t i = 0; i < mappings->count; i++) {
		if (mappings->files[i].image == image &&
		    mappings->files[i].start - mappings->files[i].offset == map->start - map->offset)
			return false;
	}
	process->time = REEL_MAX(process->time, time);
	mappings->since = mappings->count ? mappings->since : time;
	mappings->count -= mappings->count == REEL_PYTHON_FILES;
	mappings->files[mappings->count++] =
		(struct reel_mapping){ map->start, map->start + map->length, map->offset, .image = image };
	return true;
}

/** The pid has a new program from `time` on, which is a copy of `parent` if there is one. */
static bool see_start(struct reel_python_processes *processes, uint32_t pid, uint64_t time,
		      const struct process *parent)
{
	struct process *process = reel_table_get(&processes->by_pid, pid);
	if (process && process->time >= time)
		return false;
	struct process copy = { .time = time };
	if (parent)
		copy.mappings = parent->mappings;
	process = process || !copy.mappings.count ? process : obtain(processes, pid);
	if (process)
		*process = copy;
	return copy.mappings.count;
}

bool reel_python_processes_see(struct reel_python_processes *processes, const struct reel_record *record)
{
	struct reel_mmap_record map;
	struct reel_comm_record comm;
	struct reel_fork_record fork;
	if (record->type == REEL_RECORD_MMAP2 && reel_mmap_decode(record, &map))
		return see_map(processes, &map, record->key.time);
	if (record->type == REEL_RECORD_COMM && reel_comm_decode(record, &comm) && comm.misc & REEL_MISC_COMM_EXEC)
		return see_start(processes, comm.pid, record->key.time, NULL);
	if (record->type == REEL_RECORD_FORK && reel_fork_decode(record, &fork) && fork.pid == fork.tid &&
	    !(fork.misc & REEL_MISC_FORK_NO_MAPS))
		return see_start(processes, fork.pid, record->key.time,
				 reel_table_get(&processes->by_pid, fork.parent_pid));
	return false;
}

const struct reel_python_mappings *reel_python_processes_find(const struct reel_python_processes *processes,
							      uint32_t pid)
{
	const struct process *process = reel_table_get(&processes->by_pid, pid);
	return process && process->mappings.count ? &process->mappings : NULL;
}

void reel_python_processes_release(struct reel_python_processes *processes)
{
	REEL_EACH_ENTRY(slot, &processes->by_pid)
		free(slot->value.pointer);
	REEL_EACH_ENTRY(slot, &processes->images)
		free(slot->value.pointer);
	reel_table_release(&processes->by_pid);
	reel_table_release(&processes->images);
}
