#include "daemon/log.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/io.h"
#include "os/path.h"

#define MAX_LOG_SIZE REEL_KIB(256)
#define MESSAGE_PREFIX "perfreel: "

enum { TAIL_SIZE = 2048 };

struct reel_error *reel_log_open(int folder, int *fd)
{
	return reel_path_open_own(folder, REEL_LOG_NAME, O_RDWR | O_CREAT | O_APPEND, fd);
}

uint64_t reel_log_size(int fd)
{
	struct stat status;
	return fstat(fd, &status) ? 0 : (uint64_t)status.st_size;
}

static struct reel_error *start_afresh(int folder, int fd, uint64_t size)
{
	REEL_AUTO_FREE char *end = malloc(MAX_LOG_SIZE);
	REEL_TRY_ALLOC(end);
	REEL_TRY(reel_io_read_at(fd, REEL_LOG_NAME, size - MAX_LOG_SIZE, end, MAX_LOG_SIZE));
	if (ftruncate(fd, 0))
		return NULL;
	REEL_AUTO_CLOSE int old = -1;
	unlinkat(folder, REEL_LOG_NAME ".old", 0);
	REEL_TRY(reel_path_open_own(folder, REEL_LOG_NAME ".old", O_WRONLY | O_CREAT | O_EXCL, &old));
	return reel_io_write(old, REEL_LOG_NAME ".old", end, MAX_LOG_SIZE);
}

void reel_log_bound(int folder, int fd)
{
	uint64_t size = reel_log_size(fd);
	// A failure costs only old messages, and a log is where it would have to be reported.
	if (size > MAX_LOG_SIZE)
		reel_error_free(start_afresh(folder, fd, size));
}

void reel_log_last_message(int fd, uint64_t offset, struct reel_buffer *out)
{
	char tail[TAIL_SIZE + 1];
	uint64_t size = reel_log_size(fd), from = reel_sub_saturating(size, TAIL_SIZE);
	ssize_t got = pread(fd, tail, TAIL_SIZE, (off_t)(offset <= size ? REEL_MAX(from, offset) : from));
	tail[REEL_MAX(got, 0)] = '\0';
	const char *message = "";
	for (char *rest = tail; rest;) {
		const char *line = strsep(&rest, "\n");
		if (!strncmp(line, MESSAGE_PREFIX, strlen(MESSAGE_PREFIX)))
			message = line + strlen(MESSAGE_PREFIX);
	}
	reel_buffer_text(out, message);
}
