#include "os/io.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

struct reel_error *reel_io_read_at(int fd, const char *name, uint64_t offset, void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = pread(fd, (char *)data + done, size - done, offset + done);
		if (got < 0 && errno != EINTR)
			return reel_error_system(errno, "cannot read %s", name);
		if (!got)
			return reel_error_new(REEL_ERR_CORRUPT,
					      "%s became shorter while it was being read; try again on a copy", name);
		done += REEL_MAX(got, 0);
	}
	return NULL;
}

/* A negative offset means the descriptor's own position. */
static struct reel_error *write_all(int fd, const char *name, int64_t offset, const char *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t put = offset < 0 ? write(fd, data + done, size - done) :
					   pwrite(fd, data + done, size - done, offset + done);
		if (put < 0 && errno == EAGAIN)
			poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1,
			     -1); // Someone made our pipe non-blocking.
		else if (!put || (put < 0 && errno != EINTR))
			return reel_error_system(put ? errno : ENOSPC, "cannot write %s", name);
		done += REEL_MAX(put, 0);
	}
	return NULL;
}

struct reel_error *reel_io_write(int fd, const char *name, const void *data, size_t size)
{
	return write_all(fd, name, -1, data, size);
}

struct reel_error *reel_io_write_at(int fd, const char *name, uint64_t offset, const void *data, size_t size)
{
	return write_all(fd, name, offset, data, size);
}

struct reel_error *reel_io_flush(int fd, const char *name, struct reel_buffer *buffer)
{
	REEL_TRY(reel_buffer_check(buffer));
	size_t size = buffer->size;
	buffer->size = 0;
	return reel_io_write(fd, name, buffer->data, size);
}

static bool is_regular(int fd)
{
	struct stat status;
	if (fstat(fd, &status) != 0)
		return false;
	errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
	return S_ISREG(status.st_mode);
}

int reel_io_open_regular(int directory_fd, const char *path)
{
	// Opening a device can have effects, so look through a handle that opens nothing, and then open that handle.
	const int flags = O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
	REEL_AUTO_CLOSE int handle = openat(directory_fd, path, O_PATH | O_CLOEXEC);
	if (handle < 0 || !is_regular(handle))
		return -1;
	char link[48];
	snprintf(link, sizeof link, "/proc/self/fd/%d", handle);
	REEL_AUTO_CLOSE int fd = open(link, flags);
	if (fd < 0 && errno == ENOENT) // No /proc.
		fd = openat(directory_fd, path, flags);
	return fd >= 0 && is_regular(fd) ? reel_take_fd(&fd) : -1;
}

struct reel_error *reel_io_slurp(int directory_fd, const char *path, size_t limit, struct reel_buffer *content)
{
	REEL_AUTO_CLOSE int fd = reel_io_open_regular(directory_fd, path);
	if (fd < 0)
		return reel_error_system(errno, "cannot open %s%s", path,
					 errno == EINVAL ? ", which is no regular file" : "");
	for (size_t start = content->size;;) {
		uint8_t *room = reel_buffer_room(content, REEL_KIB(4));
		REEL_TRY_ALLOC(room);
		ssize_t got = read(fd, room, content->capacity - content->size - 1);
		if (got < 0 && errno != EINTR)
			return reel_error_system(errno, "cannot read %s", path);
		if (!got)
			return NULL;
		content->size += REEL_MAX(got, 0);
		if (content->size - start > limit)
			return reel_error_new(REEL_ERR_LIMIT, "%s is larger than the limit of %zu bytes", path, limit);
	}
}

/** With `path`, the file keeps its name. Otherwise it has none, and at no moment where the file system can do that. */
static int open_scratch(const char *folder, char **path)
{
	int fd = path ? -1 : open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC | O_EXCL, 0600);
	char *name;
	// A library could take a relative name for a URI.
	if (fd >= 0 || asprintf(&name, "%s%s/perfreel.XXXXXX", *folder == '/' ? "" : "./", folder) < 0)
		return fd;
	fd = mkostemp(name, O_CLOEXEC);
	if (fd >= 0 && path)
		*path = REEL_TAKE(name);
	else if (fd >= 0)
		unlink(name);
	free(name);
	return fd;
}

struct reel_error *reel_io_temporary_named(int *fd, char **path)
{
	// /tmp is often memory, which is what a spill is meant to spare.
	const char *chosen = secure_getenv("TMPDIR");
	bool is_chosen = chosen && *chosen;
	*fd = open_scratch(is_chosen ? chosen : "/var/tmp", path);
	if (*fd < 0 && !is_chosen)
		*fd = open_scratch("/tmp", path);
	if (*fd >= 0)
		return NULL;
	return reel_error_remedy(
		reel_error_system(errno, "cannot create a temporary file in %s", is_chosen ? chosen : "/tmp"),
		"set TMPDIR to a folder that you can write to");
}

struct reel_error *reel_io_temporary(int *fd)
{
	return reel_io_temporary_named(fd, NULL);
}

uint64_t reel_io_raise_file_limit(uint64_t wanted)
{
	struct rlimit limit = { 0 };
	getrlimit(RLIMIT_NOFILE, &limit);
	struct rlimit raised = { REEL_MIN(wanted, limit.rlim_max), limit.rlim_max };
	return raised.rlim_cur > limit.rlim_cur && setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur :
											    limit.rlim_cur;
}
