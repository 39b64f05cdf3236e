#include "recorder/binaries/keeper.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/hash.h"
#include "os/host_clock.h"
#include "os/io.h"
#include "os/parallel.h"
#include "recorder/binaries/keeper_state.h"
#include "symbols/files/cache.h"
#include "symbols/files/identity.h"

#define BUSY_POLL REEL_MS(10)
#define QUIET_POLL REEL_MS(100)
#define BUSY_FOR REEL_SECONDS(2)
// Early copies may take this much of the disk's bandwidth on average, in bursts of up to COPY_BURST.
#define COPY_BYTES_PER_SECOND REEL_MIB(8)
#define COPY_BURST REEL_SECONDS(32)
// No record is this late. One that seems so describes what was there from the start.
#define LONGEST_DELAY REEL_SECONDS(60)
// As reel_identity_stamp gives only odd stamps, this one fits no file.
#define UNKNOWN_CONTENT (UINT64_C(2) << 32)

/* The keeper's thread */

/** Lets go of the lock meanwhile. *paid_until is when the copies so far will have been within the average. */
static bool copy_next(struct reel_keeper *keeper, uint64_t now, uint64_t *paid_until)
{
	struct reel_open_file loan;
	if (*paid_until > now + COPY_BURST || !reel_open_files_next_to_copy(&keeper->files, &loan))
		return false;
	*paid_until = REEL_MAX(*paid_until, now) + REEL_SECONDS(loan.file.size) / COPY_BYTES_PER_SECOND;
	pthread_mutex_unlock(&keeper->lock);
	int copy = reel_mapped_file_copy(&keeper->caller, &loan.file);
	pthread_mutex_lock(&keeper->lock);
	if (copy >= 0)
		reel_open_files_use_copy(&keeper->files, &loan, copy);
	return true;
}

static void *tend(void *argument)
{
	struct reel_keeper *keeper = argument;
	pthread_setname_np(pthread_self(), "reel-keeper");
	uint64_t paid_until = 0, busy_until = 0;
	pthread_mutex_lock(&keeper->lock);
	while (!keeper->is_stopping) {
		uint64_t now = reel_clock_now(CLOCK_MONOTONIC);
		enum reel_jit_activity activity = reel_jit_watch_poll(&keeper->watch);
		if (activity != REEL_JIT_QUIET)
			busy_until = now + BUSY_FOR;
		if (copy_next(keeper, now, &paid_until))
			continue;
		uint64_t wake = now + (activity != REEL_JIT_NO_MAPS && now < busy_until ? BUSY_POLL : QUIET_POLL);
		struct timespec until = { (time_t)(wake / REEL_SECONDS(1)), (long)(wake % REEL_SECONDS(1)) };
		if (activity == REEL_JIT_NO_MAPS && !keeper->files.to_copy.count)
			pthread_cond_wait(&keeper->work, &keeper->lock);
		else
			pthread_cond_timedwait(&keeper->work, &keeper->lock, &until);
	}
	pthread_mutex_unlock(&keeper->lock);
	return NULL;
}

struct reel_error *reel_keeper_new(const struct reel_keeper_options *options, const struct reel_observer *observer,
				   struct reel_keeper **keeper)
{
	REEL_AUTO(reel_keeper) made = malloc(sizeof *made);
	REEL_TRY_ALLOC(made);
	*made = (struct reel_keeper){
		.cache_limit = options->cache_limit ? options->cache_limit : REEL_KEEPER_DEFAULT_CACHE_LIMIT,
		.observer = observer,
		.cache = options->no_cache ? NULL : reel_cache_directory(options->buildid_dir),
		.vdso = reel_elf_own_vdso(),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.caller = REEL_TIMED_CALLER,
		.files.caller = &made->caller,
		.watch.clock = options->clock,
		.saving = PTHREAD_MUTEX_INITIALIZER,
	};
	pthread_condattr_t attributes;
	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(&made->work, &attributes);
	pthread_condattr_destroy(&attributes);
	if (!made->cache && !options->no_cache)
		reel_note(observer, "binaries will not be cached, as HOME is not set; name a cache with --buildid-dir");
	if (made->cache)
		REEL_TRY(reel_thread_start(&made->thread, tend, made));
	made->has_thread = made->cache;
	*keeper = REEL_TAKE(made);
	return NULL;
}

void reel_keeper_free(struct reel_keeper *keeper)
{
	if (!keeper)
		return;
	if (keeper->has_thread) {
		pthread_mutex_lock(&keeper->lock);
		keeper->is_stopping = true;
		pthread_cond_signal(&keeper->work);
		pthread_mutex_unlock(&keeper->lock);
		pthread_join(keeper->thread, NULL);
	}
	pthread_cond_destroy(&keeper->work);
	reel_open_files_release(&keeper->files);
	reel_jit_watch_release(&keeper->watch);
	reel_timed_caller_release(&keeper->caller);
	reel_elf_free(keeper->vdso);
	free(keeper->cache);
	free(keeper);
}

/* Identifying. Each of these may change map->identity. */

/** Takes over the descriptor of the process's jitdump; with -1, tags an anonymous map. */
static void watch_process(struct reel_keeper *keeper, struct reel_mmap_record *map, uint64_t time, int dump_fd)
{
	REEL_AUTO_CLOSE int dump = dump_fd;
	if (!keeper->cache)
		return;
	pthread_mutex_lock(&keeper->lock);
	struct reel_jit_process *process = reel_jit_watch_get(&keeper->watch, map->pid, time);
	if (process && dump >= 0) {
		reel_auto_close(&process->dump_fd);
		process->dump_fd = reel_take_fd(&dump);
	} else if (process) {
		map->identity = (struct reel_file_identity){ .generation = process->tag };
	}
	if (process && process->map_fd < 0) {
		reel_jit_watch_reopen(&keeper->watch, process);
		if (process->map_fd >= 0)
			pthread_cond_signal(&keeper->work);
	}
	pthread_mutex_unlock(&keeper->lock);
}

static bool renew_hold(struct reel_keeper *keeper, const struct reel_file_identity *identity)
{
	pthread_mutex_lock(&keeper->lock);
	struct reel_open_file *hold = reel_open_files_find(&keeper->files, identity);
	if (hold)
		hold->lease = REEL_NEW_LEASE;
	pthread_mutex_unlock(&keeper->lock);
	return hold;
}

/** When the file was last written to, on the records' clock; 0 if that was before the clock began, or lies ahead. */
static uint64_t written_at(const struct reel_keeper *keeper, const struct reel_mapped_file *file)
{
	uint64_t now = reel_clock_now(keeper->watch.clock);
	return reel_sub_saturating(now, reel_clock_now(CLOCK_REALTIME) -
						(REEL_SECONDS(file->written.tv_sec) + file->written.tv_nsec));
}

/** Whether the file got new content between the time at which it was mapped and now. */
static bool was_written_over(const struct reel_keeper *keeper, const struct reel_mapped_file *file, uint64_t time)
{
	return time && reel_clock_now(keeper->watch.clock) - time < LONGEST_DELAY && written_at(keeper, file) > time &&
	       !file->is_unlinked;
}

static uint64_t key_of(const struct reel_mmap_record *map)
{
	const struct reel_file_identity *identity = &map->identity;
	const uint64_t parts[] = { identity->major, identity->minor, identity->inode, identity->generation,
				   reel_hash_bytes(map->path, strlen(map->path)) };
	return reel_hash_bytes(parts, sizeof parts);
}

/** Takes the identity from an earlier look at the file, if that was made after this mapping. */
static bool recall_identity(struct reel_keeper *keeper, uint64_t key, uint64_t time,
			    struct reel_file_identity *identity)
{
	pthread_mutex_lock(&keeper->lock);
	const struct reel_examined_file known = keeper->examined[key % REEL_EXAMINED_FILES];
	pthread_mutex_unlock(&keeper->lock);
	if (known.key != key || time < known.since || time > known.until ||
	    (keeper->cache && !renew_hold(keeper, &known.identity)))
		return false;
	*identity = known.identity;
	return true;
}

static void identify_file(struct reel_keeper *keeper, struct reel_mmap_record *map, uint64_t time)
{
	if (map->identity.build_id.size && (!keeper->cache || renew_hold(keeper, &map->identity)))
		return;
	uint64_t key = key_of(map), now = reel_clock_now(keeper->watch.clock);
	if (!map->identity.build_id.size && recall_identity(keeper, key, time, &map->identity))
		return;
	struct reel_mapped_file file = reel_mapped_file_open(&keeper->caller, map);
	if (file.fd < 0)
		return;
	if (!file.is_elf) {
		if (reel_jit_is_dump(map->path))
			watch_process(keeper, map, time, reel_take_fd(&file.fd));
		else if (file.is_unlinked || reel_path_is_memfd(map->path))
			watch_process(keeper, map, time, -1);
		else if (was_written_over(keeper, &file, time))
			map->identity.generation |= UNKNOWN_CONTENT;
	} else if (!map->identity.build_id.size && was_written_over(keeper, &file, time)) {
		map->identity.generation |= UNKNOWN_CONTENT;
	} else {
		map->identity = file.identity;
		pthread_mutex_lock(&keeper->lock);
		keeper->examined[key % REEL_EXAMINED_FILES] =
			(struct reel_examined_file){ key, written_at(keeper, &file), now, file.identity };
		pthread_mutex_unlock(&keeper->lock);
		if (keeper->cache && !renew_hold(keeper, &file.identity)) {
			pthread_mutex_lock(&keeper->lock);
			reel_open_files_add(&keeper->files, &file, map->path);
			pthread_cond_signal(&keeper->work);
			pthread_mutex_unlock(&keeper->lock);
			return;
		}
	}
	reel_mapped_file_close(&keeper->caller, &file);
}

static void identify(struct reel_keeper *keeper, struct reel_mmap_record *map, uint64_t time)
{
	bool has_id = map->identity.build_id.size;
	if ((map->misc & REEL_MISC_CPUMODE) == PERF_RECORD_MISC_KERNEL) {
		if (!has_id)
			map->identity.build_id = reel_path_is_kernel(map->path) ? reel_running_kernel_id() :
										  reel_running_module_id(map->path);
	} else if (!strcmp(map->path, REEL_VDSO_NAME)) {
		if (!has_id && keeper->vdso && reel_vdso_is_like_ours(map->start))
			map->identity.build_id = keeper->vdso->build_id;
	} else if (reel_path_is_anonymous(map->path)) {
		watch_process(keeper, map, time, -1);
	} else if (map->path[0] == '/') {
		identify_file(keeper, map, time);
	}
}

static void see_map(struct reel_keeper *keeper, const struct reel_record *record, uint8_t *bytes)
{
	enum { IDENTITY_OFFSET = 40, IDENTITY_SIZE = 24, MISC_OFFSET = 4 };
	struct reel_mmap_record map;
	if (!reel_mmap_decode(record, &map) || map.misc & REEL_MISC_MMAP_DATA)
		return;
	identify(keeper, &map, record->key.time);
	// Encode it anew without its path, to take the identity's bytes and the flag that says which form they have.
	REEL_LOCAL(reel_buffer) encoded = { .swap = record->event->layout.swap };
	map.path = "";
	if (!reel_mmap_encode(&map, NULL, NULL, &encoded) || encoded.failed)
		return;
	memcpy(bytes + MISC_OFFSET, encoded.data + MISC_OFFSET, sizeof map.misc);
	memcpy(bytes + IDENTITY_OFFSET, encoded.data + IDENTITY_OFFSET, IDENTITY_SIZE);
}

static void see_new_program(struct reel_keeper *keeper, uint32_t pid, uint64_t time)
{
	pthread_mutex_lock(&keeper->lock);
	reel_jit_watch_succeed(&keeper->watch, pid, time);
	pthread_mutex_unlock(&keeper->lock);
}

void reel_keeper_see(struct reel_keeper *keeper, const struct reel_record *record, uint8_t *bytes)
{
	struct reel_comm_record comm;
	struct reel_fork_record fork;
	if (record->type == REEL_RECORD_MMAP2)
		see_map(keeper, record, bytes);
	else if (record->type == REEL_RECORD_COMM && reel_comm_decode(record, &comm) &&
		 (comm.misc & (REEL_MISC_COMM_EXEC | REEL_MISC_RESTATED)) == REEL_MISC_COMM_EXEC)
		see_new_program(keeper, comm.pid, record->key.time);
	else if (record->type == REEL_RECORD_FORK && reel_fork_decode(record, &fork) && fork.pid == fork.tid &&
		 !(fork.misc & REEL_MISC_FORK_NO_MAPS))
		see_new_program(keeper, fork.pid, record->key.time);
}

void reel_keeper_sweep(struct reel_keeper *keeper, const struct reel_tasks *tasks, uint64_t oldest)
{
	pthread_mutex_lock(&keeper->lock);
	const struct reel_image *image;
	for (size_t position = 0; keeper->cache && (image = reel_tasks_next_image(tasks, &position));) {
		struct reel_open_file *hold = reel_open_files_find(&keeper->files, &image->identity);
		struct reel_jit_process *process = reel_table_get(&keeper->watch.by_tag, image->identity.generation);
		if (hold)
			hold->lease.is_mapped = true;
		if (process)
			process->lease.is_mapped = true;
	}
	uint64_t now = reel_host_clock_now(keeper->watch.clock);
	reel_open_files_expire(&keeper->files, now, oldest);
	reel_jit_watch_expire(&keeper->watch, now, oldest);
	if (keeper->watch.by_pid.count)
		pthread_cond_signal(&keeper->work);
	pthread_mutex_unlock(&keeper->lock);
}
