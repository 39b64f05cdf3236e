/* The tasks that exist, from /proc, as the records that would have announced them. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/intern.h"
#include "capture/session.h"
#include "capture/state.h"
#include "elf/elf_id.h"
#include "format/task_records.h"
#include "os/io.h"
#include "os/proc.h"
#include "os/process.h"
#include "os/timed_call.h"

#define KERNEL_NAME_SIZE 16

struct describer {
	struct reel_capture *capture; // Borrowed.
	struct reel_buffer *out;      // Borrowed.
	uint64_t time;
	struct reel_intern files; // Devices and inodes, numbered as in build_ids.
	REEL_VEC(struct reel_build_id) build_ids;
	struct reel_timed_caller caller;
	struct reel_buffer text;
	struct reel_proc_ids threads;
};

static void describer_release(struct describer *describer)
{
	reel_intern_release(&describer->files);
	reel_vec_release(&describer->build_ids);
	reel_timed_caller_release(&describer->caller);
	reel_buffer_release(&describer->text);
	reel_proc_ids_release(&describer->threads);
}

static const struct reel_event *first_event(const struct describer *describer)
{
	return describer->capture->meta->events.items[0];
}

static void add_thread(const struct describer *describer, uint32_t pid, uint32_t tid, struct reel_proc_task *task)
{
	const struct reel_origin origin = { .pid = pid, .tid = tid, .time = describer->time };
	uint32_t parent = tid == pid ? task->parent_pid : pid;
	const struct reel_fork_record fork = { REEL_RECORD_FORK, REEL_MISC_FORK_NO_MAPS, pid, parent, tid,
					       parent,		 describer->time };
	reel_fork_encode(&fork, first_event(describer), &origin, describer->out);
	// /proc gives kernel threads longer names than the kernel's own records do.
	task->name[KERNEL_NAME_SIZE - 1] = 0;
	reel_comm_encode(&(struct reel_comm_record){ .pid = pid, .tid = tid, .name = task->name },
			 first_event(describer), &origin, describer->out);
}

/** The very file that is mapped, which may be deleted, replaced, or in another mount namespace. */
static int open_mapped_file(uint32_t tid, const struct reel_mmap_record *map)
{
	REEL_AUTO_CLOSE int fd = reel_open_formatted("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, tid, map->start,
						     map->start + map->length);
	if (fd >= 0)
		return reel_take_fd(&fd);
	fd = reel_open_formatted("/proc/%u/root%s", tid, map->path);
	struct stat status;
	return fd >= 0 && !fstat(fd, &status) && status.st_ino == map->identity.inode ? reel_take_fd(&fd) : -1;
}

/** The file's mount may hang. */
struct id_call {
	struct reel_timed_call call;
	uint32_t tid;
	struct reel_mmap_record map; // Its path is the next member.
	char path[];
};

static void read_id(struct reel_timed_call *call)
{
	struct id_call *own = REEL_CONTAINER(call, struct id_call, call);
	REEL_AUTO_CLOSE int fd = open_mapped_file(own->tid, &own->map);
	reel_build_id_from_file(fd, &own->map.identity.build_id);
}

static void free_id_call(struct reel_timed_call *call)
{
	free(REEL_CONTAINER(call, struct id_call, call));
}

static void find_build_id(struct describer *describer, uint32_t tid, struct reel_mmap_record *map)
{
	// Device and inode alone can be the same for two files, across the subvolumes or layers of one file system.
	const uint64_t key[] = { map->identity.major, map->identity.minor, map->identity.inode,
				 map->length,	      map->offset,	   strlen(map->path) };
	uint32_t number = reel_intern_add(&describer->files, key, sizeof key);
	if (number == REEL_INTERN_NONE ||
	    (number >= describer->build_ids.count && !reel_vec_resize(&describer->build_ids, number + 1)))
		return;
	struct reel_build_id *id = &describer->build_ids.items[number];
	size_t size = strlen(map->path) + 1;
	struct id_call *own = id->size ? NULL : malloc(sizeof *own + size);
	if (own) {
		*own = (struct id_call){ { read_id, free_id_call, key[0] << 32 | key[1], REEL_FILE_PATIENCE },
					 tid,
					 *map };
		own->map.path = memcpy(own->path, map->path, size);
		if (!reel_timed_call_run(&describer->caller, &own->call))
			return;
		*id = own->map.identity.build_id;
		free(own);
	}
	map->identity.build_id = *id;
}

/** "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH" */
static bool parse_map(char *line, struct reel_mmap_record *map)
{
	map->start = strtoull(line, &line, 16);
	if (*line != '-')
		return false;
	map->length = strtoull(line + 1, &line, 16) - map->start;
	if (strnlen(line, 6) < 6)
		return false;
	map->prot =
		(line[1] == 'r' ? PROT_READ : 0) | (line[2] == 'w' ? PROT_WRITE : 0) | (line[3] == 'x' ? PROT_EXEC : 0);
	map->flags = line[4] == 's' ? MAP_SHARED : MAP_PRIVATE;
	map->offset = strtoull(line + 5, &line, 16);
	map->identity.major = strtoul(line, &line, 16);
	if (*line != ':')
		return false;
	map->identity.minor = strtoul(line + 1, &line, 16);
	map->identity.inode = strtoull(line, &line, 10);
	map->path = line + strspn(line, " ");
	if (!*map->path || !strncmp(map->path, "[anon:", 6))
		map->path = "//anon";
	return true;
}

/**
 * A program that wants huge pages copies its text into anonymous memory at the same address. That shows as anonymous
 * code that exactly fills a gap between two parts of one file, and this makes `gap` the file's again.
 */
static void restore_moved_text(const struct reel_mmap_record *before, struct reel_mmap_record *gap,
			       const char *next_lines)
{
	if (!before->identity.inode || before->start + before->length != gap->start || !next_lines)
		return;
	char line[PATH_MAX];
	struct reel_mmap_record after;
	snprintf(line, sizeof line, "%.*s", (int)strcspn(next_lines, "\n"), next_lines);
	if (!parse_map(line, &after) || after.start != gap->start + gap->length ||
	    after.identity.inode != before->identity.inode || after.identity.minor != before->identity.minor ||
	    after.start - before->start != after.offset - before->offset)
		return;
	gap->offset = before->offset + before->length;
	gap->identity = before->identity;
	gap->path = before->path;
}

static void add_maps(struct describer *describer, uint32_t pid, uint32_t living_tid)
{
	bool with_data = reel_attr_has(&first_event(describer)->attr, REEL_ATTR_MMAP_DATA);
	const struct reel_origin origin = { .pid = pid, .tid = pid, .time = describer->time };
	char *lines = reel_pseudo_text(&describer->text, AT_FDCWD, "/proc/%u/task/%u/maps", pid, living_tid);
	struct reel_mmap_record before = { 0 };
	while (lines) {
		struct reel_mmap_record map = {
			.type = REEL_RECORD_MMAP2, .misc = PERF_RECORD_MISC_USER, .pid = pid, .tid = pid
		};
		if (!parse_map(strsep(&lines, "\n"), &map))
			continue;
		bool is_code = map.prot & PROT_EXEC;
		if (is_code && reel_path_is_anonymous(map.path))
			restore_moved_text(&before, &map, lines);
		before = map;
		if (!is_code && !(with_data && map.prot & PROT_READ))
			continue;
		map.misc |= is_code ? 0 : REEL_MISC_MMAP_DATA;
		if (map.identity.inode)
			find_build_id(describer, living_tid, &map);
		reel_mmap_encode(&map, first_event(describer), &origin, describer->out);
	}
}

static struct reel_error *add_process(struct describer *describer, uint32_t pid)
{
	struct reel_proc_task leader, task;
	if (!reel_proc_task(pid, pid, &leader))
		return NULL;
	describer->threads.list.count = 0;
	if (leader.thread_count > 1)
		REEL_TRY_ALLOC(reel_proc_threads(pid, &describer->threads));
	add_thread(describer, pid, pid, &leader);
	// A leader that has exited before its threads shows no maps.
	uint32_t living = pid;
	REEL_EACH(tid, &describer->threads.list)
		if (leader.state == 'Z' && living == pid)
			living = *tid;
	const struct reel_capture *capture = describer->capture;
	if (!capture->is_held || (uint32_t)capture->child->pid != pid)
		add_maps(describer, pid, living);
	REEL_EACH(tid, &describer->threads.list)
		if (*tid != pid && reel_proc_task(pid, *tid, &task))
			add_thread(describer, pid, *tid, &task);
	return reel_buffer_check(describer->out);
}

/** The processes of the threads that are known to be the target's. It notes those that are gone without an EXIT. */
static struct reel_error *list_known(struct reel_capture *capture, struct reel_table *pids)
{
	struct reel_rings *rings = &capture->rings;
	REEL_LOCAL(reel_proc_ids) tids = { 0 };
	bool fits = true;
	reel_rings_lock_members(rings);
	REEL_EACH_ENTRY(slot, &rings->members.started)
		if (reel_members_has(&rings->members, slot->key, UINT64_MAX))
			fits &= reel_vec_push(&tids.list, slot->key);
	reel_rings_unlock_members(rings);
	REEL_TRY_ALLOC(fits);
	REEL_EACH(tid, &tids.list) {
		uint32_t pid = reel_proc_process_of(*tid);
		if (pid) {
			REEL_TRY_ALLOC(reel_table_put(pids, pid));
			continue;
		}
		pthread_mutex_lock(&rings->members_lock);
		reel_members_end(&rings->members, *tid, reel_capture_now(capture));
		pthread_mutex_unlock(&rings->members_lock);
	}
	return NULL;
}

/** Adds the descendants whose FORK was lost. Children from before the session inherited nothing. */
static struct reel_error *add_descendants(const struct reel_capture *capture, const struct reel_proc_ids *all,
					  struct reel_table *pids)
{
	for (size_t before = 0; before != pids->count;) {
		before = pids->count;
		struct reel_proc_task task;
		REEL_EACH(pid, &all->list)
			if (!reel_table_find(pids, *pid) && reel_proc_task(*pid, *pid, &task) &&
			    task.start_ticks > capture->opened_ticks && reel_table_find(pids, task.parent_pid))
				REEL_TRY_ALLOC(reel_table_put(pids, *pid));
	}
	return NULL;
}

static struct reel_error *admit_threads(const struct describer *describer, uint32_t pid)
{
	struct reel_rings *rings = &describer->capture->rings;
	uint64_t now = reel_capture_now(describer->capture);
	pthread_mutex_lock(&rings->members_lock);
	bool fits = reel_members_since(&rings->members, pid) || reel_members_start(&rings->members, pid, now);
	REEL_EACH(tid, &describer->threads.list)
		fits &= reel_members_since(&rings->members, *tid) || reel_members_start(&rings->members, *tid, now);
	pthread_mutex_unlock(&rings->members_lock);
	return fits ? NULL : reel_error_nomem();
}

static bool lost_task_records(const struct reel_rings *rings)
{
	for (size_t i = 0; i < rings->task_ring_count; i++)
		if (rings->list.items[i]->lost)
			return true;
	return false;
}

struct reel_error *reel_capture_describe_tasks(struct reel_capture *capture, uint64_t time, struct reel_buffer *out)
{
	if (!reel_proc_is_ours()) {
		if (!capture->plan.waits_for_exec)
			reel_note(capture->observer,
				  "tasks that run already get no names, as /proc is not that of this pid namespace");
		return NULL;
	}
	REEL_LOCAL(describer) describer = { .capture = capture, .out = out, .time = time, .caller = REEL_TIMED_CALLER };
	REEL_LOCAL(reel_proc_ids) all = { 0 };
	REEL_LOCAL(reel_table) chosen = { 0 };
	bool cpu_wide = capture->plan.cpu_wide;
	bool recovers = !cpu_wide && capture->rings.follows_children && lost_task_records(&capture->rings);
	REEL_TRY_ALLOC(reel_proc_processes(&all));
	if (!cpu_wide)
		REEL_TRY(list_known(capture, &chosen));
	if (recovers)
		REEL_TRY(add_descendants(capture, &all, &chosen));
	REEL_EACH(pid, &all.list) {
		if (!cpu_wide && !reel_table_find(&chosen, *pid))
			continue;
		REEL_TRY(add_process(&describer, *pid));
		if (recovers && !capture->tids.ranges.count)
			REEL_TRY(admit_threads(&describer, *pid));
	}
	return NULL;
}
