#include "recorder/binaries/jit_watch.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "os/host_clock.h"
#include "os/proc.h"
#include "os/process.h"

#define DESCRIPTORS_EACH 3
#define MAX_GROWTH_STEPS 8192
// File times come from a coarse clock, and start times are in ticks.
#define START_SLACK REEL_MS(30)
// A process that has gone by the time that we look cannot have lived long.
#define BRIEF_LIFE REEL_SECONDS(1)
#define ENDING_SIZE 512

static void free_watched(struct reel_jit_process *process)
{
	reel_auto_close(&process->tmp_fd);
	reel_auto_close(&process->map_fd);
	reel_auto_close(&process->dump_fd);
	reel_vec_release(&process->growth);
	free(process);
}

static void forget(struct reel_jit_watch *watch, struct reel_jit_process *process)
{
	if (reel_table_get(&watch->by_pid, process->pid) == process)
		reel_table_remove(&watch->by_pid, process->pid);
	reel_table_remove(&watch->by_tag, process->tag);
	free_watched(process);
}

static bool forget_oldest(struct reel_jit_watch *watch)
{
	struct reel_jit_process *oldest = NULL;
	REEL_EACH_ENTRY(slot, &watch->by_tag) {
		struct reel_jit_process *process = slot->value.pointer;
		if (process->lease.unmapped_at < (oldest ? oldest->lease.unmapped_at : UINT64_MAX))
			oldest = process;
	}
	if (!oldest)
		return false;
	forget(watch, oldest);
	return true;
}

static struct reel_jit_process describe(uint32_t pid, uint64_t time)
{
	uint64_t now = reel_clock_now(CLOCK_REALTIME), started = reel_process_start_time(pid);
	const uint64_t unique[] = { pid, time, now };
	int tmp_fd = reel_process_open_tmp(pid);
	return (struct reel_jit_process){
		.tag = reel_hash_bytes(unique, sizeof unique) | 1,
		.pid = pid,
		.own_pid = reel_proc_inner_id(pid) ?: pid,
		.since = time,
		.started = started ? started : now - BRIEF_LIFE,
		.tmp_fd = tmp_fd >= 0 ? tmp_fd : open("/tmp", O_PATH | O_DIRECTORY | O_CLOEXEC),
		.map_fd = -1,
		.dump_fd = -1,
		.lease = REEL_NEW_LEASE,
	};
}

struct reel_jit_process *reel_jit_watch_get(struct reel_jit_watch *watch, uint32_t pid, uint64_t time)
{
	struct reel_jit_process *process = reel_table_get(&watch->by_pid, pid);
	if (process) {
		process->lease = REEL_NEW_LEASE;
		return process;
	}
	if ((!reel_may_keep_open((watch->by_tag.count + 1) * DESCRIPTORS_EACH) && !forget_oldest(watch)) ||
	    !(process = malloc(sizeof *process)))
		return NULL;
	*process = describe(pid, time);
	REEL_EACH_ENTRY(slot, &watch->by_tag) {
		const struct reel_jit_process *earlier = slot->value.pointer;
		if (earlier->pid == pid)
			process->started = REEL_MAX(process->started, earlier->ended);
	}
	union reel_value *by_tag = reel_table_put(&watch->by_tag, process->tag);
	union reel_value *by_pid = by_tag ? reel_table_put(&watch->by_pid, pid) : NULL;
	if (!by_pid) {
		forget(watch, process);
		return NULL;
	}
	by_tag->pointer = by_pid->pointer = process;
	return process;
}

/** Joins the steps of the older half in pairs. Their lines' times get less exact, but not wrong. */
static void thin_out(struct reel_jit_process *process)
{
	struct reel_jit_growth *steps = process->growth.items;
	size_t kept = 0, at = 0;
	for (; at + 1 < process->growth.count / 2; at += 2)
		steps[kept++] = (struct reel_jit_growth){ steps[at].after, steps[at + 1].by, steps[at + 1].size };
	memmove(steps + kept, steps + at, (process->growth.count - at) * sizeof *steps);
	process->growth.count -= at - kept;
}

static uint64_t written_at(const struct stat *status)
{
	return REEL_SECONDS(status->st_mtim.tv_sec) + status->st_mtim.tv_nsec;
}

/** A digest of the bytes that come last in the map's first `size`. */
static uint64_t ending_at(const struct reel_jit_process *process, uint64_t size)
{
	char bytes[ENDING_SIZE];
	size_t wanted = REEL_MIN(size, sizeof bytes);
	ssize_t got = pread(process->map_fd, bytes, wanted, (off_t)(size - wanted));
	return reel_hash_bytes(bytes, REEL_MAX(got, 0));
}

static uint64_t known_size(const struct reel_jit_process *process)
{
	return process->growth.count ? reel_vec_last(&process->growth)->size : 0;
}

uint64_t reel_jit_process_map_size(const struct reel_jit_process *process)
{
	uint64_t size = known_size(process);
	return size && ending_at(process, size) == process->map_ending ? size : 0;
}

/** Gives whether the map has changed. */
static bool note_size(const struct reel_jit_watch *watch, struct reel_jit_process *process)
{
	uint64_t before = reel_host_clock_now(watch->clock);
	struct stat status;
	if (fstat(process->map_fd, &status))
		return false;
	struct reel_jit_growth step = { process->looked_at, reel_host_clock_now(watch->clock), status.st_size };
	bool has_changed = step.size != known_size(process) || written_at(&status) != process->map_written;
	process->looked_at = before;
	if (!has_changed)
		return false;
	if (process->growth.count && !reel_jit_process_map_size(process)) // It was written anew.
		process->growth.count = step.after = 0;
	if (!process->growth.count)
		process->map_begun = written_at(&status);
	if (process->growth.count == MAX_GROWTH_STEPS)
		thin_out(process);
	if (step.size != known_size(process) && !reel_vec_push(&process->growth, step))
		process->looked_at = step.after;
	process->map_written = written_at(&status);
	process->map_ending = ending_at(process, known_size(process));
	return true;
}

void reel_jit_watch_succeed(struct reel_jit_watch *watch, uint32_t pid, uint64_t time)
{
	// Records from different CPUs come in any order, so this may be the start of the very process that we watch.
	struct reel_jit_process *process = reel_table_get(&watch->by_pid, pid);
	if (!process || process->since >= time)
		return;
	reel_jit_watch_reopen(watch, process);
	reel_table_remove(&watch->by_pid, pid);
	process->ended = reel_clock_now(CLOCK_REALTIME) - reel_sub_saturating(reel_host_clock_now(watch->clock), time);
	// The next program has been running for a moment, and may have started the map anew.
	if (process->map_fd < 0 || process->map_begun + START_SLACK > process->ended) {
		process->growth.count = 0;
		process->has_foreign_map = true;
	}
}

static bool is_same_file(const struct stat *status, int fd)
{
	struct stat other;
	return fd >= 0 && !fstat(fd, &other) && other.st_ino == status->st_ino && other.st_dev == status->st_dev;
}

void reel_jit_watch_reopen(const struct reel_jit_watch *watch, struct reel_jit_process *process)
{
	// After a successor has started, the name is its own.
	if (reel_table_get(&watch->by_pid, process->pid) != process)
		return;
	REEL_AUTO_CLOSE int fd = reel_process_open_jit_map(process->tmp_fd, process->own_pid);
	struct stat status;
	bool is_new = fd >= 0 && !fstat(fd, &status) && !is_same_file(&status, process->map_fd);
	process->has_foreign_map = is_new && written_at(&status) + START_SLACK < process->started;
	if (is_new && !process->has_foreign_map) {
		reel_auto_close(&process->map_fd);
		process->map_fd = reel_take_fd(&fd);
		process->growth.count = process->looked_at = 0;
	}
	if (process->map_fd >= 0)
		note_size(watch, process);
}

enum reel_jit_activity reel_jit_watch_poll(struct reel_jit_watch *watch)
{
	enum reel_jit_activity activity = REEL_JIT_NO_MAPS;
	REEL_EACH_ENTRY(slot, &watch->by_pid) {
		struct reel_jit_process *process = slot->value.pointer;
		if (process->map_fd < 0 || process->lease.unmapped_at != UINT64_MAX)
			continue;
		enum reel_jit_activity its = note_size(watch, process) ? REEL_JIT_GROWING : REEL_JIT_QUIET;
		activity = REEL_MAX(activity, its);
	}
	return activity;
}

void reel_jit_watch_expire(struct reel_jit_watch *watch, uint64_t now, uint64_t oldest)
{
	REEL_LOCAL_VEC(struct reel_jit_process *) expired = { 0 };
	REEL_EACH_ENTRY(slot, &watch->by_tag) {
		struct reel_jit_process *process = slot->value.pointer;
		// Also once after its end, as some runtimes write their map on the way out.
		if (process->lease.unmapped_at == UINT64_MAX)
			reel_jit_watch_reopen(watch, process);
		if (reel_lease_expire(&process->lease, now, oldest) && !reel_vec_push(&expired, process))
			break;
	}
	REEL_EACH(process, &expired)
		forget(watch, *process);
}

void reel_jit_watch_release(struct reel_jit_watch *watch)
{
	REEL_EACH_ENTRY(slot, &watch->by_tag)
		free_watched(slot->value.pointer);
	reel_table_release(&watch->by_tag);
	reel_table_release(&watch->by_pid);
}
