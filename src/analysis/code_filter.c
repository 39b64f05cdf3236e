#include "analysis/code_filter.h"

#include <errno.h>
#include <stdio.h>

#define FILE_PREFIX "file://"

static struct reel_error *add_lines(struct reel_intern *names, const char *path)
{
	FILE *file = fopen(path, "re");
	if (!file)
		return reel_error_system(errno, "cannot open the list %s", path);
	REEL_AUTO_FREE char *line = NULL;
	bool has_room = true;
	for (size_t capacity = 0, length; has_room && getline(&line, &capacity, file) >= 0;)
		if ((length = strcspn(line, "\r\n")))
			has_room = reel_intern_add(names, line, length) != REEL_INTERN_NONE;
	int failure = !has_room ? ENOMEM : feof(file) ? 0 : errno;
	fclose(file);
	return failure ? reel_error_system(failure, "cannot read the list %s", path) : NULL;
}

struct reel_error *reel_code_filter_add(struct reel_intern *names, const char *list)
{
	REEL_AUTO_FREE char *copy = strdup(list);
	REEL_TRY_ALLOC(copy);
	char *rest;
	for (char *name = strtok_r(copy, ",", &rest); name; name = strtok_r(NULL, ",", &rest)) {
		if (strncmp(name, FILE_PREFIX, strlen(FILE_PREFIX)) == 0)
			REEL_TRY(add_lines(names, name + strlen(FILE_PREFIX)));
		else
			REEL_TRY_ALLOC(reel_intern_add(names, name, strlen(name)) != REEL_INTERN_NONE);
	}
	return names->strings.count ? NULL : reel_error_new(REEL_ERR_USAGE, "expected names, separated by commas");
}

static bool admits(const struct reel_intern *names, const char *name)
{
	return !names->strings.count || reel_intern_find(names, name, strlen(name)) != REEL_INTERN_NONE;
}

bool reel_code_filter_keeps(const struct reel_code_filter *filter, const struct reel_function *function)
{
	return (function->is_known || !filter->needs_name) && admits(&filter->symbols, function->name) &&
	       (admits(&filter->dsos, function->dso->name) || admits(&filter->dsos, function->dso->path));
}

void reel_code_filter_release(struct reel_code_filter *filter)
{
	reel_intern_release(&filter->dsos);
	reel_intern_release(&filter->symbols);
}
