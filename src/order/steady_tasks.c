#include "order/steady_tasks.h"

void reel_steady_tasks_release(struct reel_steady_tasks *steady)
{
	free(steady->ids);
	reel_intern_release(&steady->paths);
	reel_vec_release(&steady->files);
}

static void add_task(struct reel_steady_tasks *steady, uint32_t pid, uint32_t tid)
{
	if (pid < REEL_TASK_ID_LIMIT)
		steady->ids[pid / 64] |= UINT64_C(1) << pid % 64;
	if (tid < REEL_TASK_ID_LIMIT)
		steady->ids[tid / 64] |= UINT64_C(1) << tid % 64;
}

struct reel_error *reel_steady_tasks_start(struct reel_steady_tasks *steady, const struct reel_meta *meta)
{
	steady->has_only_code_addresses = true;
	REEL_EACH(event, &meta->events)
		steady->has_only_code_addresses &= !((*event)->attr.sample_type & PERF_SAMPLE_CALLCHAIN) ||
						   reel_attr_has(&(*event)->attr, REEL_ATTR_EXCLUDE_CALLCHAIN_USER);
	REEL_TRY_ALLOC(steady->ids = calloc(REEL_TASK_ID_LIMIT / 64, sizeof *steady->ids));
	add_task(steady, 0, 0); // No record describes the idle task.
	return NULL;
}

/* Maps that were read from /proc have no generation. */
static bool is_same_file(const struct reel_file_identity *a, const struct reel_file_identity *b)
{
	return a->major == b->major && a->minor == b->minor && a->inode == b->inode &&
	       (a->generation == b->generation || !a->generation || !b->generation) &&
	       !a->build_id.size == !b->build_id.size;
}

static struct reel_error *add_file(struct reel_steady_tasks *steady, const struct reel_mmap_record *map)
{
	uint32_t number = reel_intern_add(&steady->paths, map->path, strlen(map->path));
	REEL_TRY_ALLOC(number != REEL_INTERN_NONE);
	if (number == steady->files.count)
		REEL_TRY_ALLOC(reel_vec_push(&steady->files, map->identity));
	struct reel_file_identity *file = &steady->files.items[number];
	if (!is_same_file(file, &map->identity))
		file->major = UINT32_MAX; // The path has meant several files, so none is the same as all.
	file->generation = file->generation ?: map->identity.generation;
	return NULL;
}

static bool is_map(const struct reel_record *record)
{
	return record->type == REEL_RECORD_MMAP || record->type == REEL_RECORD_MMAP2;
}

struct reel_error *reel_steady_tasks_add(struct reel_steady_tasks *steady, const struct reel_record *record)
{
	struct reel_comm_record comm;
	struct reel_fork_record fork;
	struct reel_mmap_record map;
	if (record->type == REEL_RECORD_COMM && reel_comm_decode(record, &comm)) {
		add_task(steady, comm.pid, comm.tid);
	} else if ((record->type == REEL_RECORD_FORK || record->type == REEL_RECORD_EXIT) &&
		   reel_fork_decode(record, &fork)) {
		add_task(steady, fork.pid, fork.tid);
		add_task(steady, fork.parent_pid, fork.parent_tid); // A child inherits its name and maps.
	} else if (is_map(record) && reel_mmap_decode(record, &map)) {
		add_task(steady, map.pid, map.tid);
		return add_file(steady, &map);
	}
	return NULL;
}

static bool is_new(const struct reel_steady_tasks *steady, uint32_t id)
{
	return id < REEL_TASK_ID_LIMIT && !reel_steady_id(steady->ids, id);
}

/* An exit keeps a thread's name and maps, for the samples that follow it. */
static bool is_plain_exit(const struct reel_tasks *timeline, const struct reel_fork_record *exit, struct reel_key key)
{
	struct reel_task task;
	reel_tasks_find(timeline, exit->pid, exit->tid, key, &task);
	return task.comm && !reel_key_before(task.until, REEL_KEY_LAST);
}

/* Which build a path means is in doubt, for every process, once the recording maps two files of that path. */
static bool is_other_file(const struct reel_steady_tasks *steady, const struct reel_mmap_record *map)
{
	uint32_t number = reel_intern_find(&steady->paths, map->path, strlen(map->path));
	return number != REEL_INTERN_NONE && !reel_path_is_anonymous(map->path) &&
	       !is_same_file(&steady->files.items[number], &map->identity);
}

/* perf records maps of data along with stack copies, so each growth of a heap is one. */
static bool leaves_code_alone(const struct reel_steady_tasks *steady, const struct reel_tasks *timeline,
			      const struct reel_mmap_record *map, struct reel_key key)
{
	if (!steady->has_only_code_addresses || !(map->misc & REEL_MISC_MMAP_DATA))
		return false;
	struct reel_task task;
	reel_tasks_find(timeline, map->pid, map->tid, key, &task);
	for (const struct reel_mapping *old = reel_maps_next(task.maps, map->start);
	     old && old->start < reel_add_saturating(map->start, map->length);
	     old = reel_maps_next(task.maps, old->end))
		if (!(old->misc & REEL_MISC_MMAP_DATA))
			return false;
	return task.comm && !task.exited;
}

bool reel_steady_tasks_survive(const struct reel_steady_tasks *steady, const struct reel_tasks *timeline,
			       const struct reel_record *record)
{
	struct reel_comm_record comm;
	struct reel_fork_record fork;
	struct reel_mmap_record map;
	if (record->type == REEL_RECORD_COMM && reel_comm_decode(record, &comm))
		return is_new(steady, comm.tid) && (!(comm.misc & REEL_MISC_COMM_EXEC) || is_new(steady, comm.pid));
	if (record->type == REEL_RECORD_FORK && reel_fork_decode(record, &fork))
		return is_new(steady, fork.tid);
	if (record->type == REEL_RECORD_EXIT && reel_fork_decode(record, &fork))
		return is_new(steady, fork.tid) || is_plain_exit(timeline, &fork, record->key);
	if (!is_map(record) || !reel_mmap_decode(record, &map) ||
	    (map.misc & REEL_MISC_CPUMODE) == PERF_RECORD_MISC_KERNEL || is_other_file(steady, &map))
		return false;
	return (is_new(steady, map.pid) && is_new(steady, map.tid)) ||
	       leaves_code_alone(steady, timeline, &map, record->key);
}
