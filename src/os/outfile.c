#include "os/outfile.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/units.h"

enum { NAME_ATTEMPTS = 100 };

/* `name` in the folder of `path`. */
static char *beside(const char *path, const char *name)
{
	const char *slash = strrchr(path, '/');
	char *joined;
	return asprintf(&joined, "%.*s%s", slash ? (int)(slash + 1 - path) : 0, path, name) < 0 ? NULL : joined;
}

static int link_open_file(int fd, const char *path)
{
	char link[48];
	snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
	return linkat(AT_FDCWD, link, AT_FDCWD, path, AT_SYMLINK_FOLLOW);
}

/* Gives the file a hidden name beside `path`, creating the file if it is not open yet. */
static struct reel_error *take_temporary_name(struct reel_outfile *file, const char *path)
{
	for (int attempt = 0;; attempt++) {
		char name[48];
		snprintf(name, sizeof name, ".perfreel-%d-%08x.tmp", getpid(),
			 (unsigned)reel_hash_word(reel_clock_now(CLOCK_REALTIME) + attempt));
		REEL_AUTO_FREE char *temporary = beside(path, name);
		REEL_TRY_ALLOC(temporary);
		bool made = file->fd >= 0 ?
				    link_open_file(file->fd, temporary) == 0 :
				    (file->fd = open(temporary, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) >= 0;
		if (made) {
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
	file->is_stream = true;
	return NULL;
}

static struct reel_error *open_nameless(struct reel_outfile *file, const char *path)
{
	// A file with no name vanishes even if we are killed. Naming it later needs /proc.
	REEL_AUTO_FREE char *folder = beside(path, ".");
	REEL_TRY_ALLOC(folder);
	if (access("/proc/self/fd", X_OK) == 0)
		file->fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	return file->fd >= 0 ? NULL : take_temporary_name(file, path);
}

/* These lead to a descriptor of ours even when it is a regular file; a rename would replace the link itself. */
static bool names_descriptor(const char *path)
{
	return strcmp(path, "/dev/stdout") == 0 || strcmp(path, "/dev/stderr") == 0 ||
	       strncmp(path, "/dev/fd/", strlen("/dev/fd/")) == 0 ||
	       strncmp(path, "/proc/self/fd/", strlen("/proc/self/fd/")) == 0;
}

struct reel_error *reel_outfile_create(const char *path, struct reel_outfile **out)
{
	REEL_AUTO(reel_outfile) file = calloc(1, sizeof *file);
	REEL_TRY_ALLOC(file);
	bool is_stdout = strcmp(path, "-") == 0;
	file->fd = is_stdout ? STDOUT_FILENO : -1;
	file->is_stream = is_stdout;
	file->name = strdup(is_stdout ? "standard output" : path);
	REEL_TRY_ALLOC(file->name);
	struct stat status;
	if (!*path)
		return reel_error_new(REEL_ERR_USAGE, "the output's name is empty");
	if (!is_stdout && (names_descriptor(path) || (stat(path, &status) == 0 && !S_ISREG(status.st_mode))))
		REEL_TRY(open_stream(file, path));
	else if (!is_stdout)
		REEL_TRY(open_nameless(file, path));
	*out = REEL_TAKE(file);
	return NULL;
}

static int rename_without_replacing(const char *from, const char *to)
{
	if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0)
		return 0;
	if ((errno != EINVAL && errno != ENOSYS) || link(from, to) != 0)
		return -1;
	unlink(from);
	return 0;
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
	if (file->temporary || link_open_file(file->fd, path) != 0) {
		if (!file->temporary)
			REEL_TRY(take_temporary_name(file, path));
		if ((replace ? rename(file->temporary, path) : rename_without_replacing(file->temporary, path)) != 0)
			return reel_error_system(errno, "cannot create %s", path);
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
		unlink(file->temporary);
	if (file->fd >= 0 && !(file->is_stream && file->fd == STDOUT_FILENO))
		close(file->fd);
	free(file->temporary);
	free(file->name);
	free(file);
}
