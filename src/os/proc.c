#include "os/proc.h"

#include <ctype.h>
#include <stdio.h>
#include <unistd.h>

#include "base/units.h"

/* Fields of a stat file, counted from 1 as in proc(5). */
enum { STAT_STATE = 3, STAT_PARENT = 4, STAT_THREADS = 20, STAT_START = 22, STAT_CPU = 39 };

bool reel_proc_task(uint32_t pid, uint32_t tid, struct reel_proc_task *task)
{
	char path[64], text[1024];
	snprintf(path, sizeof path, "/proc/%u/task/%u/stat", pid, tid);
	REEL_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? -1 : read(fd, text, sizeof text - 1);
	if (size <= 0)
		return false;
	text[size] = 0;
	// The name may hold anything, brackets and newlines too.
	char *opening = strchr(text, '('), *closing = strrchr(text, ')');
	if (!opening || closing < opening || !closing[1])
		return false;
	*task = (struct reel_proc_task){ .state = closing[2] };
	snprintf(task->name, sizeof task->name, "%.*s", (int)(closing - opening - 1), opening + 1);
	char *fields = closing + 2;
	for (int number = STAT_STATE; fields && number <= STAT_CPU; number++) {
		uint64_t value = strtoull(strsep(&fields, " "), NULL, 10);
		if (number == STAT_PARENT)
			task->parent_pid = value;
		else if (number == STAT_THREADS)
			task->thread_count = value;
		else if (number == STAT_START)
			task->start_ticks = value;
		else if (number == STAT_CPU)
			task->cpu = value;
	}
	return true;
}

uint32_t reel_proc_process_of(uint32_t tid)
{
	REEL_LOCAL(reel_buffer) buffer = { 0 };
	const char *status = reel_pseudo_text(&buffer, AT_FDCWD, "/proc/%u/status", tid);
	const char *pid = status ? reel_pseudo_field(status, "Tgid") : NULL;
	return pid ? strtoul(pid, NULL, 10) : 0;
}

uint32_t reel_proc_inner_id(uint32_t tid)
{
	REEL_LOCAL(reel_buffer) buffer = { 0 };
	const char *status = reel_pseudo_text(&buffer, AT_FDCWD, "/proc/%u/status", tid);
	// The innermost namespace comes last.
	for (char *at = status ? (char *)reel_pseudo_field(status, "NSpid") : NULL; at && isdigit(*at);
	     at += *at == '\t')
		tid = strtoul(at, &at, 10);
	return status ? tid : 0;
}

static int compare_ids(const void *a, const void *b)
{
	return REEL_COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

static bool list_ids(const char *folder, struct reel_proc_ids *ids)
{
	REEL_LOCAL(reel_names) names = { 0 };
	ids->list.count = 0;
	if (!reel_pseudo_list(&names, AT_FDCWD, "%s", folder))
		return false;
	REEL_EACH(name, &names.names)
		if (**name >= '1' && **name <= '9' && !reel_vec_push(&ids->list, strtoul(*name, NULL, 10)))
			return false;
	reel_vec_sort(&ids->list, compare_ids);
	return true;
}

bool reel_proc_processes(struct reel_proc_ids *pids)
{
	return list_ids("/proc", pids);
}

bool reel_proc_threads(uint32_t pid, struct reel_proc_ids *tids)
{
	char folder[32];
	snprintf(folder, sizeof folder, "/proc/%u/task", pid);
	return list_ids(folder, tids);
}

void reel_proc_ids_release(struct reel_proc_ids *ids)
{
	reel_vec_release(&ids->list);
}

uint64_t reel_proc_ticks(void)
{
	return reel_clock_now(CLOCK_BOOTTIME) / (REEL_SECONDS(1) / sysconf(_SC_CLK_TCK));
}
