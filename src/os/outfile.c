#include "os/outfile.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/units.h"
#include "os/folder.h"
#include "os/path.h"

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

/** Sets errno. */
static bool copy_content(int from, int to)
{
	ssize_t sent;
	for (off_t offset = 0; (sent = sendfile(to, from, &offset, REEL_MIB(64))) > 0 || (sent < 0 && errno == EINTR);)
		continue;
	return !sent && lseek(to, lseek(from, 0, SEEK_CUR), SEEK_SET) >= 0;
}

/** As take_name, but a file that cannot be linked is copied: it has been deleted, or lies on another file system. */
static bool take_name_or_copy(struct reel_outfile *file, const char *path)
{
	bool is_open = file->fd >= 0;
	if (take_name(file, path))
		return true;
	struct reel_outfile copy = { .fd = -1, .folder = file->folder, .is_directory = file->is_directory };
	if (!is_open || errno == EEXIST || !take_name(&copy, path))
		return false;
	flock(copy.fd, LOCK_EX | LOCK_NB);
	bool is_copied =
		(file->is_directory || copy_content(file->fd, copy.fd)) && dup3(copy.fd, file->fd, O_CLOEXEC) >= 0;
	int cause = errno;
	close(copy.fd);
	if (!is_copied)
		reel_error_free(reel_folder_remove(file->folder, path));
	errno = cause;
	return is_copied;
}

static struct reel_error *take_hidden_name(struct reel_outfile *file, const char *path)
{
	for (int attempt = 0;; attempt++) {
		REEL_AUTO_FREE char *temporary = hidden_name(path, attempt);
		REEL_TRY_ALLOC(temporary);
		if (take_name_or_copy(file, temporary)) {
			file->temporary = REEL_TAKE(temporary);
			return NULL;
		}
		if (errno != EEXIST || attempt == NAME_ATTEMPTS)
			return reel_error_system(errno, "cannot create %s", path);
	}
}

bool reel_outfile_is_named(int fd, int folder, const char *path)
{
	struct stat opened, named;
	return !fstat(fd, &opened) && !fstatat(folder, path, &named, AT_SYMLINK_NOFOLLOW) &&
	       opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

struct reel_error *reel_outfile_put_back(int fd, int folder, const char *path)
{
	if (reel_outfile_is_named(fd, folder, path))
		return NULL;
	if (folder == AT_FDCWD)
		REEL_TRY(reel_folder_make_parents(path));
	struct stat status;
	struct reel_outfile file = { fd, folder, .is_directory = !fstat(fd, &status) && S_ISDIR(status.st_mode) };
	return take_name_or_copy(&file, path) ?
		       NULL :
		       reel_error_system(errno, "%s was removed, and cannot be put back", path);
}

struct reel_error *reel_outfile_check_stream(const char *path)
{
	struct stat status;
	if (strcmp(path, "-") == 0)
		return NULL;
	if (lstat(path, &status))
		return reel_error_system(errno, "cannot write to %s", path);
	if (status.st_uid != 0 && status.st_uid != geteuid())
		return reel_error_new(REEL_ERR_UNSUPPORTED,
				      "%s is a link, FIFO or device of another user; write to - and redirect it", path);
	return NULL;
}

static struct reel_error *open_stream(struct reel_outfile *file, const char *path)
{
	REEL_TRY(reel_outfile_check_stream(path));
	struct stat opened;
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

/** Whether the path is a link to one of our descriptors. Even for a regular file, a rename would replace the link. */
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

static struct reel_error *flush(const struct reel_outfile *file, const char *path)
{
	if (!file->skips_sync)
		return reel_folder_sync_content(file->fd, path);
	// Network file systems report a full disk only when a descriptor is synced or closed.
	int copy = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
	return copy >= 0 && close(copy) && errno != EINTR ? reel_error_system(errno, "cannot write %s", path) : NULL;
}

static struct reel_error *take_final_name(struct reel_outfile *file, const char *path, bool replace)
{
	if (file->temporary && !reel_outfile_is_named(file->fd, file->folder, file->temporary)) {
		free(REEL_TAKE(file->temporary));
		if (file->is_directory)
			return reel_error_system(ENOENT, "%s was removed while it was being written", path);
	}
	REEL_TRY(flush(file, path));
	if (!file->temporary) {
		if (take_name(file, path))
			return NULL;
		bool may_be_copied = errno != EEXIST;
		if (file->folder == AT_FDCWD)
			REEL_TRY(reel_folder_make_parents(path));
		REEL_TRY(take_hidden_name(file, path));
		if (may_be_copied)
			REEL_TRY(flush(file, path));
	}
	REEL_TRY(replace ? rename_over(file, path) : reel_outfile_rename(file->folder, file->temporary, path));
	free(REEL_TAKE(file->temporary));
	return NULL;
}

struct reel_error *reel_outfile_commit_as(struct reel_outfile *file, const char *path, bool replace)
{
	if (file->is_stream)
		return NULL;
	REEL_AUTO_FREE char *name = strdup(path);
	REEL_TRY_ALLOC(name);
	REEL_TRY(take_final_name(file, name, replace));
	free(file->name);
	file->name = REEL_TAKE(name);
	return file->skips_sync ? NULL : reel_folder_sync_name(file->folder, file->name);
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
