#include "store/output.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/** An empty directory beside `path`, under a name that no pattern for recordings matches. NULL and errno on failure. */
static char *make_temporary(const char *path)
{
	const char *slash = strrchr(path, '/');
	char *name;
	if (asprintf(&name, "%.*s.perfreel-XXXXXX", slash ? (int)(slash - path) + 1 : 0, path) < 0)
		return NULL;
	if (mkdtemp(name))
		return name;
	int cause = errno;
	free(name);
	errno = cause;
	return NULL;
}

static struct reel_error *create_directory(struct reel_output *output)
{
	if (!strcmp(output->name, "-"))
		return reel_error_new(REEL_ERR_USAGE, "a directory cannot go to standard output; name one with -o");
	for (size_t length = strlen(output->name); length > 1 && output->name[length - 1] == '/';)
		output->name[--length] = '\0';
	output->temporary = make_temporary(output->name);
	if (!output->temporary)
		return reel_error_system(errno, "cannot create %s", output->name);
	output->fd = open(output->temporary, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	return output->fd < 0 ? reel_error_system(errno, "cannot open %s", output->temporary) : NULL;
}

struct reel_error *reel_output_create(const char *path, enum reel_form form, struct reel_output **output)
{
	REEL_AUTO(reel_output) made = calloc(1, sizeof *made);
	REEL_TRY_ALLOC(made);
	*made = (struct reel_output){ .fd = -1, .form = form, .name = strdup(path) };
	REEL_TRY_ALLOC(made->name);
	if (form == REEL_FORM_DIRECTORY) {
		REEL_TRY(create_directory(made));
	} else {
		REEL_TRY(reel_outfile_create(path, &made->file));
		made->fd = made->file->fd;
		made->form = made->file->is_stream ? REEL_FORM_PIPE : form;
	}
	*output = REEL_TAKE(made);
	return NULL;
}

static bool is_dots(const char *name)
{
	return !strcmp(name, ".") || !strcmp(name, "..");
}

static bool is_recording_file(DIR *directory, const char *name)
{
	static const char NUMBERED[] = "data.";
	const char *number = strncmp(name, NUMBERED, strlen(NUMBERED)) ? "" : name + strlen(NUMBERED);
	bool is_numbered = *number && !number[strspn(number, "0123456789")];
	struct stat status;
	return (is_numbered || !strcmp(name, "data") || !strcmp(name, ".data.new")) &&
	       !fstatat(dirfd(directory), name, &status, AT_SYMLINK_NOFOLLOW) && S_ISREG(status.st_mode);
}

static void close_directory(DIR **directory)
{
	if (*directory)
		closedir(*directory);
}

/** Checks that it holds only a recording, and then, if asked, empties it. */
static struct reel_error *visit_recording(const char *path, bool remove)
{
	REEL_AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	__attribute__((cleanup(close_directory))) DIR *directory = fd < 0 ? NULL : fdopendir(fd);
	if (!directory)
		return reel_error_system(errno, "cannot open %s", path);
	reel_take_fd(&fd);
	for (const struct dirent *entry; (entry = readdir(directory));)
		if (!is_dots(entry->d_name) && !is_recording_file(directory, entry->d_name))
			return reel_error_new(REEL_ERR_UNSUPPORTED,
					      "%s holds %s, which is no part of a recording; choose another name", path,
					      entry->d_name);
	rewinddir(directory);
	for (const struct dirent *entry; remove && (entry = readdir(directory));)
		if (is_recording_file(directory, entry->d_name) && unlinkat(dirfd(directory), entry->d_name, 0))
			return reel_error_system(errno, "cannot remove %s/%s", path, entry->d_name);
	return NULL;
}

struct reel_error *reel_output_remove_directory(const char *path)
{
	REEL_TRY(visit_recording(path, true));
	return rmdir(path) ? reel_error_system(errno, "cannot remove %s", path) : NULL;
}

/** rename cannot replace what is not an empty directory, so the old one steps aside first, and can come back. */
static struct reel_error *replace_by_directory(const char *temporary, const char *path, const struct stat *old)
{
	if (S_ISDIR(old->st_mode))
		REEL_TRY(visit_recording(path, false));
	else if (!S_ISREG(old->st_mode))
		return reel_error_new(REEL_ERR_UNSUPPORTED, "%s is no recording; choose another name", path);
	REEL_AUTO_FREE char *aside = make_temporary(path);
	if (!aside || rmdir(aside) || rename(path, aside))
		return reel_error_system(errno, "cannot replace %s", path);
	if (rename(temporary, path)) {
		int cause = errno;
		return reel_error_system(cause, "cannot replace %s, which is now at %s", path,
					 rename(aside, path) ? aside : path);
	}
	if (S_ISDIR(old->st_mode))
		return reel_output_remove_directory(aside);
	return unlink(aside) ? reel_error_system(errno, "cannot remove %s", aside) : NULL;
}

static struct reel_error *commit_directory(const char *temporary, const char *path, bool replace)
{
	struct stat old;
	if (!lstat(path, &old))
		return replace ? replace_by_directory(temporary, path, &old) :
				 reel_error_system(EEXIST, "cannot create %s", path);
	if (!rename(temporary, path))
		return NULL;
	return reel_error_system(errno == ENOTEMPTY || errno == ENOTDIR ? EEXIST : errno, "cannot create %s", path);
}

struct reel_error *reel_output_commit_as(struct reel_output *output, const char *path, bool replace)
{
	if (output->file)
		return reel_outfile_commit_as(output->file, path, replace);
	REEL_TRY(commit_directory(output->temporary, path, replace));
	free(REEL_TAKE(output->temporary));
	return NULL;
}

void reel_output_free(struct reel_output *output)
{
	if (!output)
		return;
	if (!output->file && output->fd >= 0)
		close(output->fd);
	if (output->temporary)
		reel_error_free(reel_output_remove_directory(output->temporary));
	reel_outfile_free(output->file);
	free(output->temporary);
	free(output->name);
	free(output);
}
