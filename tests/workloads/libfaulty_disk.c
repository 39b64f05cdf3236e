/*
 * For LD_PRELOAD: a disk that misbehaves on demand. Writes to files below a folder named "disk" wait while the file
 * "stall" exists in the working directory, and fail with EIO while "fail" does. Syncing them, or that
 * folder, fails while "fail-sync" exists, and otherwise appends the inode's number to the file "synced".
 */
#undef _FILE_OFFSET_BITS // Both forms of pwrite are replaced, each under its own name.

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

static bool is_on_disk(int fd)
{
	char link[64], path[4096];
	snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
	ssize_t length = readlink(link, path, sizeof path - 2);
	memcpy(path + (length < 0 ? 0 : length), "/", sizeof "/");
	return strstr(path, "/disk/");
}

static bool works(int fd)
{
	if (!is_on_disk(fd))
		return true;
	while (access("stall", F_OK) == 0)
		usleep(5000);
	bool is_failing = access("fail", F_OK) == 0;
	errno = EIO;
	return !is_failing;
}

#define PASS_ON(name, ...) (works(fd) ? ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))(fd, __VA_ARGS__) : -1)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
ssize_t write(int fd, const void *data, size_t size)
{
	return PASS_ON(write, data, size);
}

ssize_t pwrite(int fd, const void *data, size_t size, off_t offset)
{
	return PASS_ON(pwrite, data, size, offset);
}

ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset)
{
	return PASS_ON(pwrite64, data, size, offset);
}

ssize_t writev(int fd, const struct iovec *parts, int count)
{
	return PASS_ON(writev, parts, count);
}

int fsync(int fd)
{
	struct stat status;
	if (!is_on_disk(fd) || fstat(fd, &status))
		return 0;
	if (access("fail-sync", F_OK) == 0) {
		errno = EIO;
		return -1;
	}
	int log = open("synced", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	dprintf(log, "%llu\n", (unsigned long long)status.st_ino);
	return close(log);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
