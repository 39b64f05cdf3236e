#include "cli/input_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/buffer.h"
#include "format/abi.h"
#include "os/folder.h"

/** For a regular file, or a directory's head. A link is followed, and a FIFO never waited for. */
static bool is_recording(int parent, const char *name, bool may_be_directory)
{
	struct stat status;
	if (fstatat(parent, name, &status, 0) != 0 ||
	    !(S_ISREG(status.st_mode) || (S_ISDIR(status.st_mode) && may_be_directory)))
		return false;
	REEL_AUTO_CLOSE int fd = openat(parent, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0) // Opening it as an input will say why it cannot be read.
		return S_ISREG(status.st_mode) && strstr(name, ".data");
	if (S_ISDIR(status.st_mode))
		return is_recording(fd, "data", false);
	uint64_t magic;
	return pread(fd, &magic, sizeof magic, 0) == sizeof magic &&
	       (magic == REEL_MAGIC || magic == __builtin_bswap64(REEL_MAGIC));
}

static int compare_paths(const void *left, const void *right)
{
	return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static bool add_recordings(const char *path, struct reel_words_list *found, struct reel_intern *paths)
{
	REEL_LOCAL(reel_folder) folder = reel_folder_open(AT_FDCWD, path, 0);
	if (!strcmp(path, "-") || folder.fd < 0 || is_recording(folder.fd, "data", false))
		return true;
	size_t first = found->count;
	for (const char *name; (name = reel_folder_next(&folder, NULL));) {
		if (*name == '.' || !is_recording(folder.fd, name, true))
			continue;
		REEL_LOCAL(reel_buffer) text = { 0 };
		reel_buffer_printf(&text, "%s%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/", name);
		uint32_t number = text.failed ? REEL_INTERN_NONE : reel_intern_add(paths, text.data, text.size);
		if (number == REEL_INTERN_NONE || !reel_vec_push(found, reel_intern_text(paths, number)))
			return false;
	}
	if (found->count > first)
		qsort(found->items + first, found->count - first, sizeof *found->items, compare_paths);
	return true;
}

struct reel_error *reel_inputs_expand_folders(struct reel_words_list *inputs, struct reel_intern *paths)
{
	__attribute__((cleanup(reel_vec_auto_free))) struct reel_words_list found = { 0 };
	REEL_EACH(path, inputs) {
		size_t before = found.count;
		REEL_TRY_ALLOC(add_recordings(*path, &found, paths));
		REEL_TRY_ALLOC(found.count > before || reel_vec_push(&found, *path));
	}
	struct reel_words_list old = *inputs;
	*inputs = found;
	found = old;
	return NULL;
}
