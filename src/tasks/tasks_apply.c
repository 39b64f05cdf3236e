/* Applies task records, each of which makes a new version. tasks_find.c reads the versions. */
#include "tasks/versions.h"

struct reel_tasks *reel_tasks_new(enum reel_tasks_mode mode)
{
	struct reel_tasks *tasks = calloc(1, sizeof *tasks);
	if (tasks)
		tasks->keeps_history = mode == REEL_TASKS_HISTORY;
	return tasks;
}

void reel_tasks_ignore_times(struct reel_tasks *tasks)
{
	tasks->ignores_times = true;
}

static void free_thread(const struct reel_tasks *tasks, struct thread *thread)
{
	if (!tasks->keeps_history && thread->versions.count)
		free((void *)thread->versions.items[0].comm);
	reel_vec_release(&thread->versions);
	free(thread);
}

static void release_space(struct space *space)
{
	REEL_EACH(version, &space->versions)
		reel_maps_drop(version->maps);
	reel_vec_release(&space->versions);
}

void reel_tasks_free(struct reel_tasks *tasks)
{
	if (!tasks)
		return;
	REEL_EACH_ENTRY(slot, &tasks->threads)
		free_thread(tasks, slot->value.pointer);
	REEL_EACH_ENTRY(slot, &tasks->spaces) {
		release_space(slot->value.pointer);
		free(slot->value.pointer);
	}
	release_space(&tasks->kernel);
	reel_table_release(&tasks->threads);
	reel_table_release(&tasks->spaces);
	reel_table_release(&tasks->images);
	reel_intern_release(&tasks->names);
	reel_vec_release(&tasks->departures);
	free(tasks);
}

/* Finds the object, or adds a zeroed one. NULL when memory runs out. */
static void *obtain(struct reel_table *table, uint32_t id, size_t size)
{
	union reel_value *value = reel_table_put(table, id);
	if (value && !value->pointer && !(value->pointer = calloc(1, size))) {
		reel_table_remove(table, id);
		return NULL;
	}
	return value ? value->pointer : NULL;
}

static const struct thread_version *latest_thread(const struct reel_tasks *tasks, uint32_t tid)
{
	const struct thread *thread = reel_table_get(&tasks->threads, tid);
	return thread && thread->versions.count ? reel_vec_last(&thread->versions) : NULL;
}

static struct reel_maps *latest_maps(const struct space *space)
{
	return space && space->versions.count ? reel_vec_last(&space->versions)->maps : NULL;
}

/* Consumes `maps`. */
static struct reel_error *set_maps(struct reel_tasks *tasks, struct space *space, struct reel_key key,
				   struct reel_maps *maps)
{
	if (!space || !reel_vec_reserve(&space->versions, tasks->keeps_history ? space->versions.count + 1 : 1)) {
		reel_maps_drop(maps);
		return reel_error_nomem();
	}
	key = not_before(key, space->versions.count ? &reel_vec_last(&space->versions)->from : NULL);
	uint32_t program = space->versions.count ? reel_vec_last(&space->versions)->program : 0;
	if (!tasks->keeps_history && space->versions.count)
		reel_maps_drop(space->versions.items[--space->versions.count].maps);
	space->versions.items[space->versions.count++] = (struct space_version){ key, maps, program };
	return NULL;
}

static struct space *obtain_space(struct reel_tasks *tasks, uint32_t pid)
{
	return obtain(&tasks->spaces, pid, sizeof(struct space));
}

/* Consumes `maps`. A restated record only repeats the start of a program. */
static struct reel_error *start_program(struct reel_tasks *tasks, uint32_t pid, uint16_t misc, struct reel_key key,
					struct reel_maps *maps)
{
	struct space *space = obtain_space(tasks, pid);
	REEL_TRY(set_maps(tasks, space, key, maps));
	reel_vec_last(&space->versions)->program += !(misc & REEL_MISC_RESTATED);
	return NULL;
}

static void leave_space(struct reel_tasks *tasks, uint32_t pid)
{
	struct space *space = reel_table_get(&tasks->spaces, pid);
	if (!space || --space->thread_count || tasks->keeps_history)
		return;
	release_space(space);
	free(space);
	reel_table_remove(&tasks->spaces, pid);
}

static bool keep_name(struct reel_tasks *tasks, const char **name)
{
	if (!*name)
		return true;
	if (!tasks->keeps_history)
		return (*name = strdup(*name));
	uint32_t number = reel_intern_add(&tasks->names, *name, strlen(*name));
	*name = number == REEL_INTERN_NONE ? NULL : reel_intern_text(&tasks->names, number);
	return *name;
}

static struct reel_error *set_thread(struct reel_tasks *tasks, uint32_t tid, struct thread_version version)
{
	struct thread *thread = obtain(&tasks->threads, tid, sizeof *thread);
	struct space *space = obtain_space(tasks, version.pid);
	REEL_TRY_ALLOC(thread && space);
	REEL_TRY_ALLOC(reel_vec_reserve(&thread->versions, tasks->keeps_history ? thread->versions.count + 1 : 1));
	REEL_TRY_ALLOC(keep_name(tasks, &version.comm));
	space->thread_count++;
	if (thread->versions.count) {
		const struct thread_version *previous = reel_vec_last(&thread->versions);
		version.from = not_before(version.from, &previous->from);
		leave_space(tasks, previous->pid);
		if (!tasks->keeps_history)
			free((void *)thread->versions.items[--thread->versions.count].comm);
	}
	thread->versions.items[thread->versions.count++] = version;
	return NULL;
}

/* The thread as it stands, to be changed. If the tid is new, or was another process's, nothing is known of it. */
static struct thread_version current_thread(const struct reel_tasks *tasks, uint32_t pid, uint32_t tid,
					    struct reel_key key)
{
	const struct thread_version *latest = latest_thread(tasks, tid);
	struct thread_version version = { .born = key, .pid = pid, .parent_pid = REEL_NO_ID, .parent_tid = REEL_NO_ID };
	if (latest && latest->pid == pid)
		version = *latest;
	version.from = key;
	return version;
}

static struct reel_error *apply_comm(struct reel_tasks *tasks, const struct reel_comm_record *comm, struct reel_key key)
{
	struct thread_version version = current_thread(tasks, comm->pid, comm->tid, key);
	version.comm = comm->name;
	// A thread that execs takes over the tid of its leader, which has just exited.
	version.exited = version.exited && comm->misc & REEL_MISC_RESTATED;
	REEL_TRY(set_thread(tasks, comm->tid, version));
	return comm->misc & REEL_MISC_COMM_EXEC ? start_program(tasks, comm->pid, comm->misc, key, NULL) : NULL;
}

static struct reel_error *apply_fork(struct reel_tasks *tasks, const struct reel_fork_record *fork, struct reel_key key)
{
	struct thread_version version = {
		.from = key,
		.born = key,
		.comm = current_thread(tasks, fork->parent_pid, fork->parent_tid, key).comm,
		.pid = fork->pid,
		.parent_pid = fork->parent_pid,
		.parent_tid = fork->parent_tid,
	};
	// Some writers announce an existing process by a fork from itself, which must not erase its maps.
	bool is_new_process = fork->tid == fork->pid && fork->pid != fork->parent_pid;
	if (is_new_process) {
		const struct space *parent =
			fork->misc & REEL_MISC_FORK_NO_MAPS ? NULL : reel_table_get(&tasks->spaces, fork->parent_pid);
		struct reel_maps *maps = reel_maps_hold(latest_maps(parent));
		REEL_TRY(start_program(tasks, fork->pid, fork->misc, key, maps));
	} else if (fork->tid == fork->pid && fork->misc & REEL_MISC_FORK_NO_MAPS) {
		REEL_TRY(set_maps(tasks, obtain_space(tasks, fork->pid), key, NULL));
	}
	return set_thread(tasks, fork->tid, version);
}

static struct reel_error *apply_exit(struct reel_tasks *tasks, const struct reel_fork_record *exit, struct reel_key key)
{
	struct thread_version version = current_thread(tasks, exit->pid, exit->tid, key);
	version.exited = true;
	if (!tasks->keeps_history)
		REEL_TRY_ALLOC(reel_vec_push(&tasks->departures, (struct departure){ key.time, exit->tid }));
	return set_thread(tasks, exit->tid, version);
}

/** The program itself lies below its libraries. */
static const struct reel_image *find_program(const struct reel_maps *maps)
{
	const struct reel_mapping *mapping = reel_maps_next(maps, 0);
	while (mapping && reel_path_is_anonymous(mapping->image->path))
		mapping = reel_maps_next(maps, mapping->end);
	return mapping ? mapping->image : NULL;
}

/**
 * A program that wants huge pages copies its own text into anonymous memory at the same address, so the file still
 * describes it. For a library that would be a guess: no record tells when one is unloaded and its place reused.
 */
static bool keep_moved_text(struct reel_maps **maps, const struct reel_maps *before,
			    const struct reel_mapping *anonymous)
{
	for (const struct reel_mapping *old = reel_maps_next(before, anonymous->start);
	     old && old->start < anonymous->end; old = reel_maps_next(before, old->end)) {
		bool is_text = old->image->path[0] == '/' && !reel_path_is_anonymous(old->image->path) &&
			       !(old->misc & REEL_MISC_MMAP_DATA);
		if (is_text && !strstr(old->image->path, ".so") && old->image == find_program(before) &&
		    !reel_maps_assign(maps, old))
			return false;
	}
	return true;
}

/* Consumes the mapping's image. */
static struct reel_error *change_maps(struct reel_tasks *tasks, struct space *space, struct reel_key key,
				      struct reel_mapping mapping)
{
	struct reel_maps *maps = reel_maps_hold(latest_maps(space));
	bool assigned = reel_maps_assign(&maps, &mapping);
	if (assigned && mapping.image && reel_path_is_anonymous(mapping.image->path))
		assigned = keep_moved_text(&maps, latest_maps(space), &mapping);
	reel_image_drop(mapping.image);
	REEL_TRY(set_maps(tasks, space, key, maps));
	return assigned ? NULL : reel_error_nomem();
}

static struct reel_error *apply_mmap(struct reel_tasks *tasks, const struct reel_mmap_record *map, struct reel_key key)
{
	unsigned cpumode = map->misc & REEL_MISC_CPUMODE;
	bool is_kernel = cpumode == PERF_RECORD_MISC_KERNEL;
	if (cpumode == PERF_RECORD_MISC_GUEST_KERNEL || cpumode == PERF_RECORD_MISC_GUEST_USER)
		return NULL;
	// Every address space has a thread, or it could be neither listed nor forgotten.
	const struct space *known = reel_table_get(&tasks->spaces, map->pid);
	if (!is_kernel && !(known && known->thread_count))
		REEL_TRY(set_thread(tasks, map->tid, current_thread(tasks, map->pid, map->tid, key)));
	struct reel_mapping mapping = {
		.start = map->start,
		.end = reel_add_saturating(map->start, map->length),
		.offset = map->offset,
		.image = reel_image_get(&tasks->images, is_kernel ? REEL_IMAGE_KERNEL : REEL_IMAGE_USER, map->path,
					&map->identity),
		.prot = map->prot,
		.flags = map->flags,
		.misc = map->misc & ~REEL_MISC_RESTATED,
		.type = map->type,
	};
	REEL_TRY_ALLOC(mapping.image);
	// perf gives the kernel no extent where it may not read its addresses. It is then all that no module is.
	if (is_kernel && !map->start && !map->length && !latest_maps(&tasks->kernel))
		mapping.end = UINT64_MAX;
	return change_maps(tasks, is_kernel ? &tasks->kernel : obtain_space(tasks, map->pid), key, mapping);
}

static struct reel_error *apply_ksymbol(struct reel_tasks *tasks, const struct reel_ksymbol_record *symbol,
					struct reel_key key)
{
	struct reel_mapping mapping = {
		.start = symbol->address,
		.end = reel_add_saturating(symbol->address, symbol->length),
		.flags = symbol->kind,
		.misc = symbol->misc & ~REEL_MISC_RESTATED,
		.type = REEL_RECORD_KSYMBOL,
	};
	if (symbol->removed) {
		const struct reel_mapping *old = reel_maps_find(latest_maps(&tasks->kernel), symbol->address);
		if (!old || old->image->kind != REEL_IMAGE_KSYMBOL)
			return NULL;
	} else {
		mapping.image = reel_image_get(&tasks->images, REEL_IMAGE_KSYMBOL, symbol->name,
					       &(struct reel_file_identity){ 0 });
		REEL_TRY_ALLOC(mapping.image);
	}
	return change_maps(tasks, &tasks->kernel, key, mapping);
}

struct reel_error *reel_tasks_apply(struct reel_tasks *tasks, const struct reel_record *record)
{
	if (!reel_record_changes_tasks(record->type))
		return NULL;
	struct reel_comm_record comm;
	struct reel_fork_record fork;
	struct reel_mmap_record map;
	struct reel_ksymbol_record symbol;
	struct reel_key key = { tasks->ignores_times ? 0 : record->key.time, record->key.position };
	tasks->version++;
	switch (record->type) {
	case REEL_RECORD_COMM:
		return reel_comm_decode(record, &comm) ? apply_comm(tasks, &comm, key) : NULL;
	case REEL_RECORD_FORK:
		return reel_fork_decode(record, &fork) ? apply_fork(tasks, &fork, key) : NULL;
	case REEL_RECORD_EXIT:
		return reel_fork_decode(record, &fork) ? apply_exit(tasks, &fork, key) : NULL;
	case REEL_RECORD_KSYMBOL:
		return reel_ksymbol_decode(record, &symbol) ? apply_ksymbol(tasks, &symbol, key) : NULL;
	default:
		return reel_mmap_decode(record, &map) ? apply_mmap(tasks, &map, key) : NULL;
	}
}

/* A leader names its process, so it stays until its last thread goes. */
static void forget_thread(struct reel_tasks *tasks, uint32_t tid, uint64_t time)
{
	const struct thread_version *version = latest_thread(tasks, tid);
	if (!version || !version->exited || version->from.time >= time)
		return;
	uint32_t pid = version->pid;
	const struct space *space = reel_table_get(&tasks->spaces, pid);
	if (tid == pid && space->thread_count > 1)
		return;
	free_thread(tasks, reel_table_get(&tasks->threads, tid));
	reel_table_remove(&tasks->threads, tid);
	leave_space(tasks, pid);
	tasks->version++;
	if (tid != pid)
		forget_thread(tasks, pid, time);
}

void reel_tasks_forget(struct reel_tasks *tasks, uint64_t time)
{
	size_t gone = 0;
	for (; gone < tasks->departures.count && tasks->departures.items[gone].time < time; gone++)
		forget_thread(tasks, tasks->departures.items[gone].tid, time);
	tasks->departures.count -= gone;
	if (gone)
		memmove(tasks->departures.items, tasks->departures.items + gone,
			tasks->departures.count * sizeof(struct departure));
}
