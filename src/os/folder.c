#include "os/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct reel_folder reel_folder_open(int parent, const char *path, int flags)
{
	REEL_AUTO_CLOSE int fd = openat(parent, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | flags);
	DIR *entries = fd < 0 ? NULL : fdopendir(fd);
	return (struct reel_folder){ entries, entries ? reel_take_fd(&fd) : -1 };
}

const char *reel_folder_next(const struct reel_folder *folder, struct stat *status)
{
	for (const struct dirent *entry; folder->entries && (entry = readdir(folder->entries));)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
		    (!status || !fstatat(folder->fd, entry->d_name, status, AT_SYMLINK_NOFOLLOW)))
			return entry->d_name;
	return NULL;
}

void reel_folder_release(struct reel_folder *folder)
{
	if (folder->entries)
		closedir(folder->entries);
}

uint64_t reel_folder_size(int parent, const char *path, const struct stat *status)
{
	if (!S_ISDIR(status->st_mode))
		return S_ISREG(status->st_mode) ? (uint64_t)status->st_size : 0;
	uint64_t size = 0;
	REEL_LOCAL(reel_folder) folder = reel_folder_open(parent, path, O_NOFOLLOW);
	for (struct stat part; reel_folder_next(&folder, &part);)
		size += S_ISREG(part.st_mode) ? (uint64_t)part.st_size : 0;
	return size;
}

struct reel_error *reel_folder_remove(int parent, const char *path)
{
	if (!unlinkat(parent, path, 0) || errno == ENOENT)
		return NULL;
	if (errno != EISDIR)
		return reel_error_system(errno, "cannot delete %s", path);
	REEL_LOCAL(reel_folder) folder = reel_folder_open(parent, path, O_NOFOLLOW);
	for (const char *name; (name = reel_folder_next(&folder, NULL));)
		unlinkat(folder.fd, name, 0);
	return unlinkat(parent, path, AT_REMOVEDIR) ? reel_error_system(errno, "cannot delete %s", path) : NULL;
}

static struct reel_error *sync_fd(int fd, const char *name)
{
	// EINVAL: the file system has nothing to sync, or cannot.
	return fsync(fd) && errno != EINVAL ? reel_error_system(errno, "cannot write %s to the disk", name) : NULL;
}

struct reel_error *reel_folder_sync_name(int parent, const char *path)
{
	REEL_AUTO_FREE char *copy = strdup(path);
	REEL_TRY_ALLOC(copy);
	REEL_AUTO_CLOSE int fd = openat(parent, dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0) // A folder that we may write to, but not read, cannot be synced.
		return errno == EACCES ? NULL : reel_error_system(errno, "cannot open the folder of %s", path);
	return sync_fd(fd, path);
}

struct reel_error *reel_folder_sync_content(int fd, const char *name)
{
	REEL_LOCAL(reel_folder) folder = reel_folder_open(fd, ".", 0);
	for (const char *member; (member = reel_folder_next(&folder, NULL));) {
		REEL_AUTO_CLOSE int file = openat(fd, member, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
		REEL_TRY(file < 0 ? reel_error_system(errno, "cannot open %s/%s", name, member) : sync_fd(file, name));
	}
	return sync_fd(fd, name);
}

static struct reel_error *make_parents(const char *path)
{
	REEL_AUTO_FREE char *folder = strdup(path);
	REEL_TRY_ALLOC(folder);
	for (char *slash = folder + strspn(folder, "/"); (slash = strchr(slash, '/')); *slash++ = '/') {
		*slash = '\0';
		struct stat status;
		if (lstat(folder, &status) == 0)
			continue;
		if (mkdir(folder, S_IRWXU) < 0 && errno != EEXIST)
			return reel_error_system(errno, "cannot create the folder %s", folder);
		REEL_TRY(reel_folder_sync_name(AT_FDCWD, folder));
	}
	return NULL;
}

/** Nothing can be created in a working folder that has been removed. The kernel still tells where it was. */
static struct reel_error *remake_working_folder(void)
{
	static const char REMOVED[] = " (deleted)";
	char path[PATH_MAX];
	if (getcwd(path, sizeof path) || errno != ENOENT)
		return NULL;
	ssize_t length = readlink("/proc/self/cwd", path, sizeof path) - (ssize_t)strlen(REMOVED);
	if (length <= 0 || memcmp(path + length, REMOVED, strlen(REMOVED)) != 0)
		return NULL;
	memcpy(path + length, "/", sizeof "/");
	REEL_TRY(make_parents(path));
	return chdir(path) ? reel_error_system(errno, "cannot enter %s", path) : NULL;
}

struct reel_error *reel_folder_make_parents(const char *path)
{
	if (*path != '/')
		REEL_TRY(remake_working_folder());
	return make_parents(path);
}
