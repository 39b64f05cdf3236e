#include "store/output.h"

#include <errno.h>
#include <fcntl.h>

#include "os/folder.h"

struct reel_error *reel_output_create(const char *path, enum reel_form form, struct reel_output **output)
{
	bool is_directory = form == REEL_FORM_DIRECTORY;
	if (is_directory && !strcmp(path, "-"))
		return reel_error_new(REEL_ERR_USAGE, "a directory cannot go to standard output; name one with -o");
	size_t length = strlen(path);
	while (is_directory && length > 1 && path[length - 1] == '/')
		length--;
	REEL_AUTO(reel_output) made = calloc(1, sizeof *made);
	REEL_TRY_ALLOC(made && (made->name = strndup(path, length)));
	REEL_TRY((is_directory ? reel_outfile_create_directory : reel_outfile_create)(made->name, &made->file));
	made->fd = made->file->fd;
	made->form = made->file->is_stream ? REEL_FORM_PIPE : form;
	*output = REEL_TAKE(made);
	return NULL;
}

static bool is_part_of_recording(const char *name)
{
	static const char NUMBERED[] = "data.";
	const char *number = strncmp(name, NUMBERED, strlen(NUMBERED)) ? "" : name + strlen(NUMBERED);
	return (*number && !number[strspn(number, "0123456789")]) || !strcmp(name, "data") ||
	       !strcmp(name, ".data.new") || !strncmp(name, REEL_OUTFILE_PREFIX, strlen(REEL_OUTFILE_PREFIX));
}

struct reel_error *reel_output_check_removable(const char *path)
{
	struct stat status;
	if (lstat(path, &status) || !S_ISDIR(status.st_mode))
		return NULL;
	REEL_LOCAL(reel_folder) folder = reel_folder_open(AT_FDCWD, path, O_NOFOLLOW);
	if (!folder.entries)
		return reel_error_system(errno, "cannot open %s", path);
	for (const char *name; (name = reel_folder_next(&folder, &status));)
		if (!S_ISREG(status.st_mode) || !is_part_of_recording(name))
			return reel_error_new(REEL_ERR_UNSUPPORTED,
					      "%s holds %s, which is no part of a recording; choose another name", path,
					      name);
	return NULL;
}

struct reel_error *reel_output_commit_as(struct reel_output *output, const char *path, bool replace)
{
	struct stat old;
	if (replace && output->file->is_directory && !lstat(path, &old)) {
		if (!S_ISREG(old.st_mode) && !S_ISDIR(old.st_mode))
			return reel_error_new(REEL_ERR_UNSUPPORTED, "%s is no recording; choose another name", path);
		REEL_TRY(reel_output_check_removable(path));
	}
	return reel_outfile_commit_as(output->file, path, replace);
}

void reel_output_free(struct reel_output *output)
{
	if (!output)
		return;
	reel_outfile_free(output->file);
	free(output->name);
	free(output);
}
