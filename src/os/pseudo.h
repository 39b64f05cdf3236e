/* The small text files and folders of procfs, sysfs and tracefs. Paths are printf formats, relative to `folder`. */
#pragma once

#include <fcntl.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/ranges.h"

/** A zeroed list is empty. */
struct reel_names {
	REEL_VEC(const char *) names;
	struct reel_arena arena;
};

/** Replaces the buffer's content, and gives it as a string without its last newline. NULL and errno on failure. */
REEL_PRINTF(3, 4) char *reel_pseudo_text(struct reel_buffer *text, int folder, const char *path, ...);
REEL_PRINTF(3, 4) bool reel_pseudo_number(int64_t *value, int folder, const char *path, ...);
/** Adds a list of CPUs to the set. */
REEL_PRINTF(3, 4) bool reel_pseudo_cpus(struct reel_ranges *cpus, int folder, const char *path, ...);
/** Replaces the list, sorted. A folder that cannot be read is empty: false means that memory ran out. */
REEL_PRINTF(3, 4) bool reel_pseudo_list(struct reel_names *list, int folder, const char *path, ...);
/** Appends a name, without sorting. False when memory runs out. */
REEL_PRINTF(2, 3) bool reel_names_add(struct reel_names *list, const char *format, ...);
/** Sorts the names, and drops repeated ones. */
void reel_names_sort(struct reel_names *list);
void reel_names_release(struct reel_names *list);

/** Whether a name that the user typed stays inside its folder. */
bool reel_pseudo_is_name(const char *name);
/** What follows `key` and a colon on the first line that starts with it, up to the end of the text; or NULL. */
const char *reel_pseudo_field(const char *text, const char *key);
