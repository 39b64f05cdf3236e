/* Paths. Reaches folders and files without following a link that another user could have planted. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

/**
 * Opens a folder as O_PATH. A link on the way is followed only if it is root's or ours, in a folder where nobody else
 * can replace it. With a `mode` other than 0, missing folders are made: the last with that mode, the others 0755.
 */
struct reel_error *reel_path_open_folder(int from, const char *path, mode_t mode, int *fd);
/** Likewise for the folder that holds `path`. *name points to the rest of `path`. */
struct reel_error *reel_path_open_parent(int from, const char *path, mode_t mode, int *fd, const char **name);
/** Likewise for a regular file, to be read. */
struct reel_error *reel_path_open_input(int from, const char *path, int *fd);
/** Fails if another user could replace our files in this folder. */
struct reel_error *reel_path_check_folder(int fd, const char *path);
/** Opens or creates a private file, which must be a regular one of ours with no other name. */
struct reel_error *reel_path_open_own(int folder, const char *name, int flags, int *fd);

struct reel_fd_path {
	char text[32];
};

/** A name for what a descriptor holds, for the calls that take no descriptor. */
struct reel_fd_path reel_path_of_fd(int fd);
/** An owned copy of `path` that does not depend on the working folder; NULL when memory runs out. */
char *reel_path_absolute(const char *path);
