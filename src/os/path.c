#include "os/path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_LINKS = 40, PARENT_MODE = 0755, PRIVATE_MODE = 0600 };

/** A path being resolved one name at a time, so that the kernel follows no link for us. */
struct walk {
	int at;	    // Owned; what has been reached.
	char *path; // Owned; holds `rest`.
	char *rest; // What is left, or NULL.
	mode_t mode;
	unsigned links;
};

static void walk_release(struct walk *walk)
{
	reel_auto_close(&walk->at);
	free(walk->path);
}

static bool is_trusted(uid_t owner)
{
	return owner == 0 || owner == geteuid();
}

static bool keeps_others_out(const struct stat *folder)
{
	// A user's own group often has write access, and nobody else in it. Root takes no such chance.
	mode_t others = geteuid() == 0 && folder->st_gid != 0 ? S_IWGRP | S_IWOTH : S_IWOTH;
	return is_trusted(folder->st_uid) && (!(folder->st_mode & others) || folder->st_mode & S_ISVTX);
}

static void move_to(struct walk *walk, int fd)
{
	reel_auto_close(&walk->at);
	walk->at = fd;
}

/** Takes over `path` as what is left to resolve. */
static struct reel_error *continue_with(struct walk *walk, char *path)
{
	REEL_TRY_ALLOC(path);
	free(walk->path);
	walk->path = walk->rest = path;
	if (*path == '/')
		move_to(walk, open("/", O_PATH | O_CLOEXEC));
	return walk->at < 0 ? reel_error_system(errno, "cannot open the folder that it starts from") : NULL;
}

static struct reel_error *follow(struct walk *walk, int link, const struct stat *status, const char *name)
{
	struct stat folder;
	// A second name means that somebody may have linked our link into a place of their choice.
	if (fstat(walk->at, &folder) || !keeps_others_out(&folder) || !is_trusted(status->st_uid) ||
	    (status->st_nlink > 1 && folder.st_mode & S_ISVTX))
		return reel_error_new(REEL_ERR_UNSUPPORTED,
				      "'%s' is a link that another user could have planted; name its target instead",
				      name);
	if (++walk->links > MAX_LINKS)
		return reel_error_system(ELOOP, "at '%s'", name);
	char target[PATH_MAX];
	ssize_t length = readlinkat(link, "", target, sizeof target);
	if (length < 0)
		return reel_error_system(errno, "at '%s'", name);
	char *joined;
	REEL_TRY_ALLOC(asprintf(&joined, "%.*s/%s", (int)length, target, walk->rest ? walk->rest : "") >= 0);
	return continue_with(walk, joined);
}

static struct reel_error *step(struct walk *walk, const char *name)
{
	const int flags = O_PATH | O_NOFOLLOW | O_CLOEXEC;
	REEL_AUTO_CLOSE int next = openat(walk->at, name, flags);
	if (next < 0 && errno == ENOENT && walk->mode) {
		bool is_last = !walk->rest || !walk->rest[strspn(walk->rest, "/")];
		if (!mkdirat(walk->at, name, is_last ? walk->mode : PARENT_MODE) || errno == EEXIST)
			next = openat(walk->at, name, flags);
	}
	struct stat status;
	if (next < 0 || fstat(next, &status))
		return reel_error_system(errno, "at '%s'", name);
	if (S_ISLNK(status.st_mode))
		return follow(walk, next, &status, name);
	move_to(walk, reel_take_fd(&next));
	return NULL;
}

static struct reel_error *resolve(int from, const char *path, mode_t mode, mode_t type, int *fd)
{
	REEL_LOCAL(walk) walk = { .at = *path == '/' ? -1 : openat(from, ".", O_PATH | O_CLOEXEC), .mode = mode };
	REEL_TRY(continue_with(&walk, strdup(path)));
	while (walk.rest) {
		const char *name = strsep(&walk.rest, "/");
		if (*name)
			REEL_TRY(step(&walk, name));
	}
	struct stat status;
	if (fstat(walk.at, &status) || (status.st_mode & S_IFMT) != type)
		return reel_error_new(REEL_ERR_UNSUPPORTED, "it is not a %s",
				      type == S_IFDIR ? "folder" : "regular file");
	*fd = reel_take_fd(&walk.at);
	return NULL;
}

struct reel_error *reel_path_open_folder(int from, const char *path, mode_t mode, int *fd)
{
	struct reel_error *error = resolve(from, path, mode, S_IFDIR, fd);
	return error ? reel_error_context(error, "cannot use the folder %s", path) : NULL;
}

struct reel_error *reel_path_open_parent(int from, const char *path, mode_t mode, int *fd, const char **name)
{
	const char *slash = strrchr(path, '/');
	*name = slash ? slash + 1 : path;
	REEL_AUTO_FREE char *parent = slash ? strndup(path, slash == path ? 1 : (size_t)(slash - path)) : strdup(".");
	REEL_TRY_ALLOC(parent);
	return reel_path_open_folder(from, parent, mode, fd);
}

struct reel_error *reel_path_open_input(int from, const char *path, int *fd)
{
	REEL_AUTO_CLOSE int found = -1;
	struct reel_error *error = resolve(from, path, 0, S_IFREG, &found);
	if (error)
		return reel_error_context(error, "cannot read %s", path);
	*fd = open(reel_path_of_fd(found).text, O_RDONLY | O_CLOEXEC);
	return *fd < 0 ? reel_error_system(errno, "cannot read %s", path) : NULL;
}

struct reel_error *reel_path_check_folder(int fd, const char *path)
{
	struct stat status;
	if (fstat(fd, &status))
		return reel_error_system(errno, "cannot examine %s", path);
	if (!keeps_others_out(&status))
		return reel_error_new(REEL_ERR_UNSUPPORTED,
				      "another user could replace files in %s; "
				      "use a folder that belongs to user %u and that only its owner can write to",
				      path, geteuid());
	return NULL;
}

struct reel_error *reel_path_open_own(int folder, const char *name, int flags, int *fd)
{
	REEL_AUTO_CLOSE int file = openat(folder, name, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, PRIVATE_MODE);
	struct stat status;
	if (file < 0 && errno != ELOOP)
		return reel_error_system(errno, "cannot open '%s'", name);
	if (file < 0 || fstat(file, &status) || !S_ISREG(status.st_mode) || status.st_uid != geteuid() ||
	    status.st_nlink != 1)
		return reel_error_new(REEL_ERR_UNSUPPORTED, "'%s' is a link, or not a plain file of ours; remove it",
				      name);
	*fd = reel_take_fd(&file);
	return NULL;
}

struct reel_fd_path reel_path_of_fd(int fd)
{
	struct reel_fd_path path;
	snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
	return path;
}

char *reel_path_absolute(const char *path)
{
	REEL_AUTO_FREE char *here = *path == '/' ? NULL : getcwd(NULL, 0);
	char *joined;
	if (!here)
		return strdup(path);
	while (!strncmp(path, "./", 2))
		path += 2;
	return asprintf(&joined, "%s/%s", here[1] ? here : "", path) < 0 ? NULL : joined;
}
