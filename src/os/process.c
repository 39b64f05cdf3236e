#include "os/process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"
#include "os/io.h"
#include "os/path.h"
#include "os/proc.h"

#define PATH_SIZE 64
#define READ_STEP REEL_KIB(256)

uint64_t reel_process_start_time(uint32_t pid)
{
	struct reel_proc_task task;
	if (!reel_proc_task(pid, pid, &task))
		return 0;
	uint64_t since_boot = task.start_ticks * (REEL_SECONDS(1) / sysconf(_SC_CLK_TCK));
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
	return open(reel_path_of_fd(handle).text, O_RDONLY | O_CLOEXEC);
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
