#include "os/process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"
#include "os/io.h"
#include "os/proc.h"

#define PATH_SIZE 64
#define MAX_STATUS REEL_MIB(1)
#define START_TIME_FIELD 22
#define READ_STEP REEL_KIB(256)

static const char *read_proc(uint32_t pid, const char *name, struct reel_buffer *text)
{
	char path[PATH_SIZE];
	snprintf(path, sizeof path, "/proc/%u/%s", pid, name);
	REEL_AUTO(reel_error) error = reel_io_slurp(AT_FDCWD, path, MAX_STATUS, text);
	return error ? "" : reel_buffer_string(text);
}

uint32_t reel_process_own_pid(uint32_t pid)
{
	static const char label[] = "\nNStgid:";
	REEL_LOCAL(reel_buffer) text = { 0 };
	const char *at = strstr(read_proc(pid, "status", &text), label);
	// The innermost namespace comes last.
	for (char *end = at ? (char *)at + strlen(label) : NULL; end && *end == '\t';)
		pid = strtoul(end + 1, &end, 10);
	return pid;
}

uint64_t reel_process_start_time(uint32_t pid)
{
	REEL_LOCAL(reel_buffer) text = { 0 };
	const char *at = strrchr(read_proc(pid, "stat", &text), ')'); // The end of field 2, the name.
	for (unsigned field = 2; at && field < START_TIME_FIELD; field++)
		at = strchr(at + 1, ' ');
	if (!at)
		return 0;
	uint64_t since_boot = strtoull(at, NULL, 10) * (REEL_SECONDS(1) / sysconf(_SC_CLK_TCK));
	return reel_clock_now(CLOCK_REALTIME) - reel_clock_now(CLOCK_BOOTTIME) + since_boot;
}

uint32_t reel_process_living_thread(uint32_t pid)
{
	struct reel_proc_task task;
	REEL_LOCAL(reel_proc_ids) threads = { 0 };
	if (!reel_proc_task(pid, pid, &task) || task.state != 'Z' || !reel_proc_threads(pid, &threads))
		return pid;
	REEL_EACH(tid, &threads.list) {
		if (reel_proc_task(pid, *tid, &task) && task.state != 'Z')
			return *tid;
	}
	return pid;
}

int reel_process_open_tmp(uint32_t pid)
{
	char path[PATH_SIZE];
	snprintf(path, sizeof path, "/proc/%u/root/tmp", reel_process_living_thread(pid));
	return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int reel_process_open_jit_map(int tmp_fd, uint32_t own_pid)
{
	char path[PATH_SIZE];
	snprintf(path, sizeof path, "perf-%u.map", own_pid);
	REEL_AUTO_CLOSE int handle = tmp_fd < 0 ? -1 : openat(tmp_fd, path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;
	if (handle < 0 || fstat(handle, &status) || !S_ISREG(status.st_mode))
		return -1;
	snprintf(path, sizeof path, "/proc/self/fd/%d", handle);
	return open(path, O_RDONLY | O_CLOEXEC);
}

int reel_open_vformatted(const char *format, va_list arguments)
{
	REEL_LOCAL(reel_buffer) path = { 0 };
	reel_buffer_vprintf(&path, format, arguments);
	return reel_io_open_regular(AT_FDCWD, reel_buffer_string(&path));
}

int reel_open_formatted(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	int fd = reel_open_vformatted(format, arguments);
	va_end(arguments);
	return fd;
}

void reel_read_all(int fd, uint64_t limit, struct reel_buffer *content)
{
	struct stat status;
	if (fd < 0 || fstat(fd, &status) ||
	    !reel_buffer_room(content, REEL_MIN((uint64_t)status.st_size, limit) + READ_STEP))
		return;
	for (uint64_t done = 0; done < limit;) {
		size_t step = REEL_MIN(READ_STEP, limit - done);
		uint8_t *room = reel_buffer_room(content, step);
		ssize_t got = room ? pread(fd, room, step, (off_t)done) : 0;
		if (got < 0 && errno == EINTR)
			continue;
		if (got <= 0)
			return;
		content->size += got;
		done += got;
	}
}
