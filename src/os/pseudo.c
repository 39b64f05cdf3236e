#include "os/pseudo.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "os/folder.h"
#include "os/io.h"

#define MAX_FILE_SIZE REEL_MIB(256)

/** Declares `path`, formatted from the caller's last named argument on. It is empty if it does not fit. */
#define FORMAT_PATH(path, format)                                                                                      \
	char path[PATH_MAX];                                                                                           \
	va_list arguments;                                                                                             \
	va_start(arguments, format);                                                                                   \
	if (vsnprintf(path, sizeof(path), format, arguments) >= (int)sizeof(path))                                     \
		(path)[0] = 0;                                                                                         \
	va_end(arguments)

static char *read_text(struct reel_buffer *text, int folder, const char *path)
{
	text->size = 0;
	struct reel_error *error = reel_io_slurp(folder, path, MAX_FILE_SIZE, text);
	if (error) {
		int errnum = error->errnum ? error->errnum : EINVAL;
		reel_error_free(error);
		errno = errnum;
		return NULL;
	}
	if (text->size && text->data[text->size - 1] == '\n')
		text->size--;
	uint8_t *end = reel_buffer_room(text, 1);
	if (!end)
		return NULL;
	*end = 0;
	return (char *)text->data;
}

char *reel_pseudo_text(struct reel_buffer *text, int folder, const char *path, ...)
{
	FORMAT_PATH(name, path);
	return read_text(text, folder, name);
}

bool reel_pseudo_number(int64_t *value, int folder, const char *path, ...)
{
	FORMAT_PATH(name, path);
	REEL_LOCAL(reel_buffer) buffer = { 0 };
	const char *text = read_text(&buffer, folder, name);
	if (!text)
		return false;
	char *end;
	int64_t number = strtoll(text, &end, 10);
	if (end == text)
		return false;
	*value = number;
	return true;
}

bool reel_pseudo_cpus(struct reel_ranges *cpus, int folder, const char *path, ...)
{
	FORMAT_PATH(name, path);
	REEL_LOCAL(reel_buffer) buffer = { 0 };
	const char *text = read_text(&buffer, folder, name);
	if (!text)
		return false;
	REEL_AUTO(reel_error) error = reel_ranges_parse(cpus, text, REEL_MAX_CPUS - 1);
	return !error;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

bool reel_pseudo_list(struct reel_names *list, int folder, const char *path, ...)
{
	FORMAT_PATH(name, path);
	list->names.count = 0;
	reel_arena_reset(&list->arena);
	REEL_LOCAL(reel_folder) listing = reel_folder_open(folder, name, 0);
	if (!listing.entries)
		return errno != ENOMEM;
	bool fits = true;
	for (const char *entry; fits && (entry = reel_folder_next(&listing, NULL));) {
		if (entry[0] == '.')
			continue;
		const char *copy = reel_arena_string(&list->arena, entry, strlen(entry));
		fits = copy && reel_vec_push(&list->names, copy);
	}
	reel_names_sort(list);
	return fits;
}

bool reel_names_add(struct reel_names *list, const char *format, ...)
{
	REEL_LOCAL(reel_buffer) text = { 0 };
	va_list arguments;
	va_start(arguments, format);
	reel_buffer_vprintf(&text, format, arguments);
	va_end(arguments);
	const char *copy = reel_arena_string(&list->arena, reel_buffer_string(&text), text.failed ? 0 : text.size);
	return copy && !text.failed && reel_vec_push(&list->names, copy);
}

void reel_names_sort(struct reel_names *list)
{
	reel_vec_sort(&list->names, compare_names);
	size_t kept = 0;
	REEL_EACH(name, &list->names)
		if (!kept || strcmp(*name, list->names.items[kept - 1]) != 0)
			list->names.items[kept++] = *name;
	list->names.count = kept;
}

void reel_names_release(struct reel_names *list)
{
	reel_vec_release(&list->names);
	reel_arena_release(&list->arena);
}

bool reel_pseudo_is_name(const char *name)
{
	return name[0] && name[0] != '.' && !strchr(name, '/');
}

const char *reel_pseudo_field(const char *text, const char *key)
{
	size_t length = strlen(key);
	for (const char *line = text; line; line = strchr(line, '\n')) {
		line += *line == '\n';
		if (strncmp(line, key, length) != 0)
			continue;
		const char *colon = line + length + strspn(line + length, " \t");
		if (*colon == ':')
			return colon + 1 + strspn(colon + 1, " \t");
	}
	return NULL;
}
