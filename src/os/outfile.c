#include "os/outfile.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/units.h"
#include "os/control_path.h"
#include "os/folder.h"

enum { NAME_ATTEMPTS = 100 };

/** `name` in the folder of `path`. */
static char *beside(const char *path, const char *name)
{
	const char *slash = strrchr(path, '/');
	char *joined;
	return asprintf(&joined, "%.*s%s", slash ? (int)(slash + 1 - path) : 0, path, name) < 0 ? NULL : joined;
}

static char *hidden_name(const char *path, int attempt)
{
	char name[48];
	snprintf(name, sizeof name, REEL_OUTFILE_PREFIX "%d-%08x.tmp", getpid(),
		 (unsigned)reel_hash_word(reel_clock_now(CLOCK_REALTIME) + attempt));
	return beside(path, name);
}

/** Gives the open file a further name, or creates the output under that name if it is not open yet. Sets errno. */
static bool take_name(struct reel_outfile *file, const char *path)
{
	if (file->fd >= 0)
		return !linkat(AT_FDCWD, reel_path_of_fd(file->fd).text, file->folder, path, AT_SYMLINK_FOLLOW);
	if (!file->is_directory)
		file->fd = openat(file->folder, path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
	else if (!mkdirat(file->folder, path, S_IRWXU))
		file->fd = openat(file->folder, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	return file->fd >= 0;
}

static struct reel_error *take_hidden_name(struct reel_outfile *file, const char *path)
{
	for (int attempt = 0;; attempt++) {
		REEL_AUTO_FREE char *temporary = hidden_name(path, attempt);
		REEL_TRY_ALLOC(temporary);
		if (take_name(file, temporary)) {
			file->temporary = REEL_TAKE(temporary);
			return NULL;
		}
		if (errno != EEXIST || attempt == NAME_ATTEMPTS)
			return reel_error_system(errno, "cannot create %s", path);
	}
}

static struct reel_error *open_stream(struct reel_outfile *file, const char *path)
{
	// A link or a FIFO that another user planted must not steer our output.
	struct stat own, opened;
	if (lstat(path, &own) == 0 && own.st_uid != 0 && own.st_uid != geteuid())
		return reel_error_new(REEL_ERR_UNSUPPORTED,
				      "%s is a link, FIFO or device of another user; write to - and redirect it", path);
	file->fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY | O_APPEND);
	if (file->fd < 0 || fstat(file->fd, &opened) != 0)
		return reel_error_system(errno, "cannot write to %s", path);
	if (S_ISBLK(opened.st_mode))
		return reel_error_new(REEL_ERR_UNSUPPORTED, "%s is a disk; name a file instead", path);
	return NULL;
}

static struct reel_error *open_nameless(struct reel_outfile *file, const char *path)
{
	// A file with no name vanishes even if we are killed. Naming it later needs /proc.
	REEL_AUTO_FREE char *folder = beside(path, ".");
	REEL_TRY_ALLOC(folder);
	if (!file->is_directory && access("/proc/self/fd", X_OK) == 0)
		file->fd = openat(file->folder, folder, O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
	return file->fd >= 0 ? NULL : take_hidden_name(file, path);
}

/** These lead to a descriptor of ours even when it is a regular file; a rename would replace the link itself. */
static bool names_descriptor(const char *path)
{
	return strcmp(path, "/dev/stdout") == 0 || strcmp(path, "/dev/stderr") == 0 ||
	       strncmp(path, "/dev/fd/", strlen("/dev/fd/")) == 0 ||
	       strncmp(path, "/proc/self/fd/", strlen("/proc/self/fd/")) == 0;
}

static struct reel_error *create(struct reel_outfile model, const char *path, struct reel_outfile **out)
{
	if (!*path)
		return reel_error_new(REEL_ERR_USAGE, "the output's name is empty");
	REEL_AUTO(reel_outfile) file = malloc(sizeof *file);
	REEL_TRY_ALLOC(file);
	*file = model;
	bool is_stdout = file->is_stream && strcmp(path, "-") == 0;
	file->fd = is_stdout ? STDOUT_FILENO : -1;
	REEL_TRY_ALLOC(file->name = strdup(is_stdout ? "standard output" : path));
	if (!is_stdout)
		REEL_TRY(file->is_stream ? open_stream(file, path) : open_nameless(file, path));
	*out = REEL_TAKE(file);
	return NULL;
}

struct reel_error *reel_outfile_create(const char *path, struct reel_outfile **out)
{
	struct stat status;
	bool is_stream =
		strcmp(path, "-") == 0 || names_descriptor(path) || (!stat(path, &status) && !S_ISREG(status.st_mode));
	return create((struct reel_outfile){ .folder = AT_FDCWD, .is_stream = is_stream }, path, out);
}

struct reel_error *reel_outfile_create_in(int folder, const char *name, struct reel_outfile **out)
{
	return create((struct reel_outfile){ .folder = folder }, name, out);
}

struct reel_error *reel_outfile_create_directory(const char *path, struct reel_outfile **out)
{
	return create((struct reel_outfile){ .folder = AT_FDCWD, .is_directory = true }, path, out);
}

/** For file systems without RENAME_NOREPLACE, such as NFS. Sets errno. */
static bool rename_in_two_steps(int folder, const char *from, const char *to)
{
	if (!linkat(folder, from, folder, to, 0))
		return !unlinkat(folder, from, 0);
	if (errno != EPERM && errno != EOPNOTSUPP)
		return false;
	// A directory, or a file system without links. The first call fails if `to` exists, and else reserves the name.
	struct stat status;
	if (fstatat(folder, from, &status, AT_SYMLINK_NOFOLLOW))
		return false;
	struct reel_outfile reserved = { .fd = -1, .folder = folder, .is_directory = S_ISDIR(status.st_mode) };
	return take_name(&reserved, to) && !close(reserved.fd) && !renameat(folder, from, folder, to);
}

struct reel_error *reel_outfile_rename(int folder, const char *from, const char *to)
{
	if (!renameat2(folder, from, folder, to, RENAME_NOREPLACE) ||
	    ((errno == EINVAL || errno == ENOSYS) && rename_in_two_steps(folder, from, to)))
		return NULL;
	return reel_error_system(errno, "cannot rename %s to %s", from, to);
}

static struct reel_error *rename_over(const struct reel_outfile *file, const char *path)
{
	int folder = file->folder;
	if (!renameat(folder, file->temporary, folder, path))
		return NULL;
	if (!file->is_directory || (errno != ENOTEMPTY && errno != EEXIST && errno != ENOTDIR))
		return reel_error_system(errno, "cannot create %s", path);
	// A directory can replace only an empty one, so the old output steps aside first, and can come back.
	REEL_AUTO_FREE char *aside = hidden_name(path, 0);
	REEL_TRY_ALLOC(aside);
	REEL_TRY(reel_outfile_rename(folder, path, aside));
	if (!renameat(folder, file->temporary, folder, path))
		return reel_folder_remove(folder, aside);
	int cause = errno;
	return reel_error_system(cause, "cannot replace %s, which is now at %s", path,
				 renameat(folder, aside, folder, path) ? aside : path);
}

struct reel_error *reel_outfile_commit_as(struct reel_outfile *file, const char *path, bool replace)
{
	if (file->is_stream)
		return NULL;
	// Network file systems report a full disk only when a descriptor is closed.
	int copy = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
	if (copy >= 0 && close(copy) != 0 && errno != EINTR)
		return reel_error_system(errno, "cannot write %s", path);
	REEL_AUTO_FREE char *name = strdup(path);
	REEL_TRY_ALLOC(name);
	if (file->temporary || !take_name(file, path)) {
		if (!file->temporary)
			REEL_TRY(take_hidden_name(file, path));
		REEL_TRY(replace ? rename_over(file, path) : reel_outfile_rename(file->folder, file->temporary, path));
		free(REEL_TAKE(file->temporary));
	}
	free(file->name);
	file->name = REEL_TAKE(name);
	return NULL;
}

struct reel_error *reel_outfile_commit(struct reel_outfile *file)
{
	return reel_outfile_commit_as(file, file->name, true);
}

void reel_outfile_free(struct reel_outfile *file)
{
	if (!file)
		return;
	if (file->temporary)
		reel_error_free(reel_folder_remove(file->folder, file->temporary));
	if (file->fd >= 0 && !(file->is_stream && file->fd == STDOUT_FILENO))
		close(file->fd);
	free(file->temporary);
	free(file->name);
	free(file);
}
