#include "triggers/trigger_watchlist.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/** The first 64 bytes of the kernel's struct pidfd_info, which the build's headers may lack. */
struct process_info {
	uint64_t mask, cgroup;
	uint32_t ids[11];
	int32_t exit_code;
};

#define GET_PROCESS_INFO _IOWR(0xff, 11, struct process_info)

enum { INFO_EXIT = 1 << 3, STAT_SIZE = 2048, STAT_STATE = 3, STAT_THREADS = 20, STAT_EXIT_CODE = 52 };

struct reel_error *reel_watchlist_add(struct reel_watchlist *list, uint32_t pid, struct reel_watched_process **added)
{
	*added = NULL;
	REEL_EACH(known, &list->processes)
		if (known->pid == pid)
			return NULL;
	if (list->processes.count == REEL_MAX_WATCHED)
		return reel_error_new(REEL_ERR_LIMIT, "a rule watches at most %d processes", REEL_MAX_WATCHED);

	char path[32], target[1];
	snprintf(path, sizeof path, "/proc/%u", pid);
	REEL_AUTO_CLOSE int folder = open(path, O_PATH | O_CLOEXEC);
	REEL_AUTO_CLOSE int stat = folder < 0 ? -1 : openat(folder, "stat", O_RDONLY | O_CLOEXEC);
	if (stat < 0)
		return reel_error_system(errno == ENOENT ? ESRCH : errno, "cannot watch process %u", pid);
	REEL_TRY_ALLOC(reel_vec_resize(&list->processes, list->processes.count + 1));
	*added = reel_vec_last(&list->processes);
	**added = (struct reel_watched_process){
		.pid = pid,
		.pidfd = (int)syscall(SYS_pidfd_open, pid, 0),
		.stat = reel_take_fd(&stat),
		.may_peek = readlinkat(folder, "exe", target, sizeof target) >= 0, // The same permission guards both.
	};
	return NULL;
}

/** Fields count from 1, as in proc(5). The second is the name, which may hold blanks and brackets. */
static const char *stat_field(const char *stat, int number)
{
	const char *at = strrchr(stat, ')');
	for (int field = STAT_STATE; at && field <= number; field++)
		at = strchr(at + 1, ' ');
	return at ? at + 1 : "";
}

bool reel_watched_process_has_ended(const struct reel_watched_process *process, int *wait_status)
{
	if (process->pidfd >= 0 && poll(&(struct pollfd){ .fd = process->pidfd, .events = POLLIN }, 1, 0) != 1)
		return false;
	*wait_status = REEL_STATUS_UNKNOWN;
	char stat[STAT_SIZE];
	ssize_t size = pread(process->stat, stat, sizeof stat - 1, 0);
	if (size > 0) {
		stat[size] = '\0';
		// A leader that has left before its threads is a zombie too.
		char state = *stat_field(stat, STAT_STATE);
		if ((state != 'Z' && state != 'X') || strtol(stat_field(stat, STAT_THREADS), NULL, 10) > 1)
			return false;
		if (process->may_peek && state == 'Z' && *stat_field(stat, STAT_EXIT_CODE))
			*wait_status = (int)strtol(stat_field(stat, STAT_EXIT_CODE), NULL, 10);
	}
	struct process_info info = { .mask = INFO_EXIT };
	if (process->pidfd >= 0 && !ioctl(process->pidfd, GET_PROCESS_INFO, &info) && info.mask & INFO_EXIT)
		*wait_status = info.exit_code;
	return true;
}

void reel_watchlist_remove(struct reel_watchlist *list, size_t index)
{
	struct reel_watched_process *process = &list->processes.items[index];
	reel_auto_close(&process->pidfd);
	reel_auto_close(&process->stat);
	*process = list->processes.items[--list->processes.count];
}

void reel_watchlist_release(struct reel_watchlist *list)
{
	while (list->processes.count)
		reel_watchlist_remove(list, 0);
	reel_vec_release(&list->processes);
}
