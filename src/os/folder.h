/* Lists, measures, makes and removes folders. Each path counts from the descriptor `parent`, or AT_FDCWD. */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "base/error.h"

struct reel_folder {
	DIR *entries; // Owned. NULL if the folder could not be opened: errno says why, and it lists as empty.
	int fd;	      // Borrowed from `entries`; or -1.
};

/** `flags` is 0 or O_NOFOLLOW. */
struct reel_folder reel_folder_open(int parent, const char *path, int flags);
/** The next name other than "." and "..", or NULL at the end. `status` may be NULL; it describes a link itself. */
const char *reel_folder_next(const struct reel_folder *folder, struct stat *status);
void reel_folder_release(struct reel_folder *folder);

/** The bytes of a regular file, or of the regular files directly in a folder. `status` describes `path`. */
uint64_t reel_folder_size(int parent, const char *path, const struct stat *status);
/** Removes a file, or a folder with the files directly in it. Follows no link. What is gone already is no error. */
struct reel_error *reel_folder_remove(int parent, const char *path);
/** Waits until the name `path` is on the disk. */
struct reel_error *reel_folder_sync_name(int parent, const char *path);
/** Waits until an open file, or an open folder with the files directly in it, is on the disk. */
struct reel_error *reel_folder_sync_content(int fd, const char *name);
/** Creates the missing folders that lead to `path`, for this user only. A removed working folder is made again too. */
struct reel_error *reel_folder_make_parents(const char *path);
