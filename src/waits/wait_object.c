#include "waits/wait_object.h"

#include <inttypes.h>
#include <linux/futex.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/name_list.h"

#define SEARCH_BURST REEL_MS(200)

enum {
	SEARCH_PERCENT = 1,
	LOCK_PI2 = 13,		 // Older headers lack FUTEX_LOCK_PI2.
	MUTEX_CONTENDED = 2,	 // The lock word of a glibc mutex that has waiters.
	MUTEX_KIND_BITS = 0x3f3, // Its type, and the flags for robust, priority, shared and elided ones.
	MUTEX_RECURSIVE = 1,
	MAX_MUTEX_USERS = 65536,
	RWLOCK_FUTEXES = 8, // Offsets in a glibc rwlock: the two words that waiters sleep on,
	RWLOCK_WRITER = 24, // and the writer's tid.
};

/** One search. */
struct search {
	struct reel_wait_objects *objects;
	const struct reel_blocked_thread *thread;
	const struct reel_wait_evidence *evidence;
	struct reel_wait_note *note;
};

#define CALL_IS(search, ...) reel_is_one_of((search)->note->call, ((const char *const[]){ __VA_ARGS__ }))

static bool read_memory(const struct search *search, uint64_t address, void *out, size_t size)
{
	return search->objects->reads_memory &&
	       reel_thread_memory_read(search->thread->tid, address, out, size) == size;
}

/** `tid` is REEL_NO_ID for a whole process. False if there is no such task. */
static bool set_owner(const struct search *search, uint32_t pid, uint32_t tid)
{
	if (!pid || !reel_proc_task(pid, tid == REEL_NO_ID ? pid : tid, &search->objects->owner))
		return false;
	search->note->owner_pid = pid;
	search->note->owner_tid = tid;
	search->note->owner_name = search->objects->owner.name;
	return true;
}

/* Ids. A target's memory and arguments have those of its own pid namespace. */

static bool is_in_our_namespace(const struct search *search)
{
	return reel_proc_inner_id(search->thread->tid) == search->thread->tid;
}

/** `is_shared` allows a thread of another process. */
static bool set_owning_thread(const struct search *search, uint32_t id, bool is_shared)
{
	uint32_t pid = search->thread->pid;
	if (is_in_our_namespace(search))
		return id && set_owner(search, is_shared ? reel_proc_process_of(id) : pid, id);
	REEL_LOCAL(reel_proc_ids) tids = { 0 };
	reel_proc_threads(pid, &tids);
	REEL_EACH(tid, &tids.list)
		if (id && reel_proc_inner_id(*tid) == id)
			return set_owner(search, pid, *tid);
	return false;
}

/* Futexes */

/** Any word can be a futex, so the memory must look like a held glibc mutex in every field. Gives its owner, or 0. */
static uint32_t mutex_owner(const struct search *search, uint64_t address, uint32_t expected)
{
	// This is the layout in a 64-bit process. No other passes the checks.
	struct {
		uint32_t lock, count, owner, users, kind;
	} mutex;
	if (!read_memory(search, address, &mutex, sizeof mutex) || mutex.lock != expected)
		return 0;
	bool is_robust = expected & FUTEX_WAITERS && (expected & FUTEX_TID_MASK) == mutex.owner;
	bool is_plain = expected == MUTEX_CONTENDED && (!mutex.count || mutex.kind & MUTEX_RECURSIVE);
	bool is_sound = mutex.users && mutex.users < MAX_MUTEX_USERS && !(mutex.kind & ~MUTEX_KIND_BITS);
	return is_sound && (is_robust || is_plain) ? mutex.owner : 0;
}

static bool is_in(const struct search *search, const char *part_of_name)
{
	for (size_t i = 0; i < search->evidence->function_count; i++)
		if (search->evidence->functions[i] && strstr(search->evidence->functions[i], part_of_name))
			return true;
	return false;
}

static void find_futex(const struct search *search)
{
	const uint64_t *arguments = search->thread->arguments;
	uint64_t address = arguments[0];
	uint32_t command = (uint32_t)arguments[1] & FUTEX_CMD_MASK, expected = (uint32_t)arguments[2], owner = 0;
	bool is_shared = !(arguments[1] & FUTEX_PRIVATE_FLAG),
	     is_wait = command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET;
	if (command == FUTEX_LOCK_PI || command == LOCK_PI2) {
		search->note->object = REEL_ON_MUTEX;
		if (read_memory(search, address, &owner, sizeof owner))
			owner &= FUTEX_TID_MASK;
	} else if (is_wait && is_in(search, "pthread_rwlock_")) {
		uint64_t start = address - address % sizeof(uint64_t) - RWLOCK_FUTEXES;
		read_memory(search, start + RWLOCK_WRITER, &owner, sizeof owner);
	} else if (is_wait && expected) {
		owner = mutex_owner(search, address, expected);
	}
	if (owner && set_owning_thread(search, owner, is_shared))
		search->note->object = REEL_ON_MUTEX;
	// To join a thread is to wait, never privately, for the kernel to clear the word that holds its id.
	else if (is_wait && is_shared && !is_in(search, "pthread_cond_") && !is_in(search, "lock") &&
		 set_owning_thread(search, expected, false))
		search->note->object = REEL_ON_TASK;
}

/* Children */

/** `wanted` is a pid as the target knows it, or 0 for any child. Of several, none can be named. */
static void find_child(const struct search *search, uint32_t wanted)
{
	search->note->object = REEL_ON_TASK;
	if (wanted && is_in_our_namespace(search)) {
		set_owner(search, wanted, REEL_NO_ID);
		return;
	}
	uint32_t pid = search->thread->pid, found = 0, count = 0;
	REEL_LOCAL(reel_proc_ids) tids = { 0 };
	REEL_LOCAL(reel_buffer) text = { 0 };
	reel_proc_threads(pid, &tids);
	REEL_EACH(tid, &tids.list) {
		char *list = reel_pseudo_text(&text, AT_FDCWD, "/proc/%u/task/%u/children", pid, *tid);
		for (uint32_t child; list && (child = (uint32_t)strtoul(list, &list, 10));) {
			if (wanted && reel_proc_inner_id(child) != wanted)
				continue;
			found = child;
			count++;
		}
	}
	if (count == 1)
		set_owner(search, found, REEL_NO_ID);
}

/* Descriptors */

/**
 * A line of /proc/locks is "3: POSIX ADVISORY WRITE 71 fe:00:1234 0 EOF". Its waiters follow with the same number and
 * an arrow. A lock of an open file description has the pid -1, and so names nobody.
 */
static void find_lock_holder(const struct search *search, uint64_t inode)
{
	char *rest = reel_pseudo_text(&search->objects->text, AT_FDCWD, "/proc/locks");
	long holder = 0;
	for (char *line; (line = strsep(&rest, "\n"));) {
		const char *arrow = strstr(line, "->");
		char pid[16], file[64];
		if (sscanf(arrow ?: line, "%*s %*s %*s %*s %15s %63s", pid, file) != 2 || !strchr(file, ':'))
			continue;
		long id = strtol(pid, NULL, 10);
		if (!arrow) {
			holder = id;
		} else if ((id == search->thread->pid || id < 0) &&
			   strtoull(strrchr(file, ':') + 1, NULL, 10) == inode) {
			set_owner(search, holder > 0 ? (uint32_t)holder : 0, REEL_NO_ID);
			return;
		}
	}
}

static void describe_file(const struct search *search, const char *link, const struct statx *file)
{
	struct reel_wait_objects *objects = search->objects;
	struct reel_wait_note *note = search->note;
	note->object = REEL_ON_STORED;
	note->device_major = S_ISBLK(file->stx_mode) ? file->stx_rdev_major : file->stx_dev_major;
	note->device_minor = S_ISBLK(file->stx_mode) ? file->stx_rdev_minor : file->stx_dev_minor;
	ssize_t size = readlink(link, objects->path, sizeof objects->path - 1);
	objects->path[REEL_MAX(size, 0)] = '\0';
	note->path = objects->path;
	const char *about = reel_pseudo_text(&objects->text, AT_FDCWD, "/sys/dev/block/%u:%u/uevent",
					     note->device_major, note->device_minor);
	const char *name = about ? strstr(about, "DEVNAME=") : NULL;
	if (name && sscanf(name, "DEVNAME=%63s", objects->device) == 1)
		note->device = objects->device;
}

enum use { USE_READ, USE_WRITE, USE_LOCK };

static void find_descriptor(const struct search *search, uint64_t fd, enum use use)
{
	struct reel_wait_objects *objects = search->objects;
	struct reel_wait_note *note = search->note;
	char link[96];
	snprintf(link, sizeof link, "/proc/%u/task/%u/fd/%d", search->thread->pid, search->thread->tid, (int)fd);
	// Without that flag, a network file system would ask the very server that the thread may be waiting for.
	struct statx file;
	if (statx(AT_FDCWD, link, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &file) != 0)
		return;
	if (S_ISREG(file.stx_mode) || S_ISDIR(file.stx_mode) || S_ISBLK(file.stx_mode))
		describe_file(search, link, &file);
	if (use == USE_LOCK)
		note->object = REEL_ON_FILE_LOCK;
	else if (S_ISFIFO(file.stx_mode))
		note->object = REEL_ON_PIPE;
	else if (!S_ISSOCK(file.stx_mode))
		return;
	objects->searches.percent = SEARCH_PERCENT;
	// A held lock is rare and matters most. Idle readers are many, and must not use up its turn.
	if (reel_time_budget_debt(&objects->searches) > (use == USE_LOCK ? 2 * SEARCH_BURST : SEARCH_BURST))
		return;
	uint64_t start = reel_clock_now(CLOCK_THREAD_CPUTIME_ID);
	if (use == USE_LOCK) {
		find_lock_holder(search, file.stx_ino);
	} else if (S_ISFIFO(file.stx_mode)) {
		uint32_t peer = reel_peers_of_pipe(&objects->peers, search->thread->pid, file.stx_ino, use == USE_READ);
		set_owner(search, peer, REEL_NO_ID);
	} else {
		struct reel_socket_peer peer = reel_peers_of_socket(&objects->peers, search->thread->pid,
								    search->thread->tid, link, file.stx_ino);
		note->object = peer.is_local ? REEL_ON_LOCAL : REEL_ON_REMOTE;
		note->path = memcpy(objects->path, peer.address, sizeof peer.address);
		set_owner(search, peer.pid, REEL_NO_ID);
	}
	reel_time_budget_spend(&objects->searches, reel_clock_now(CLOCK_THREAD_CPUTIME_ID) - start);
}

void reel_wait_object_find(struct reel_wait_objects *objects, const struct reel_blocked_thread *thread,
			   const struct reel_wait_evidence *evidence, struct reel_wait_note *note)
{
	const struct search *search = &(struct search){ objects, thread, evidence, note };
	const uint64_t *arguments = thread->arguments;
	struct pollfd polled;
	if (CALL_IS(search, "futex", "futex_time64"))
		find_futex(search);
	else if (CALL_IS(search, "wait4", "waitpid"))
		find_child(search, (uint32_t)REEL_MAX((int32_t)arguments[0], 0));
	else if (CALL_IS(search, "waitid"))
		find_child(search, arguments[0] == P_PID ? (uint32_t)arguments[1] : 0);
	else if (CALL_IS(search, "flock", "fcntl", "fcntl64"))
		find_descriptor(search, arguments[0], USE_LOCK);
	else if (CALL_IS(search, "read", "readv", "pread64", "preadv", "preadv2", "recv", "recvfrom", "recvmsg",
			 "recvmmsg", "getdents64", "connect"))
		find_descriptor(search, arguments[0], USE_READ);
	else if (CALL_IS(search, "write", "writev", "pwrite64", "pwritev", "pwritev2", "send", "sendto", "sendmsg",
			 "sendmmsg", "sendfile", "fsync", "fdatasync", "sync_file_range", "syncfs", "fallocate",
			 "ftruncate"))
		find_descriptor(search, arguments[0], USE_WRITE);
	// A client with a timeout polls its one socket.
	else if (CALL_IS(search, "poll", "ppoll") && arguments[1] == 1 &&
		 read_memory(search, arguments[0], &polled, sizeof polled))
		find_descriptor(search, (uint64_t)polled.fd, polled.events & POLLOUT ? USE_WRITE : USE_READ);
}

void reel_wait_objects_release(struct reel_wait_objects *objects)
{
	reel_peers_release(&objects->peers);
	reel_buffer_release(&objects->text);
}
