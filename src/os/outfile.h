/*
 * An output that appears under its final name only when it is complete. Until it is committed, a file has no name, or
 * a hidden one where the file system cannot do that; a directory always has a hidden one. Standard output, FIFOs and
 * devices are written in place. Once a commit has succeeded, the output and its name are on the disk, even if its
 * folder was removed while it was being written.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/** Hidden names begin with this. */
#define REEL_OUTFILE_PREFIX ".perfreel-"

struct reel_outfile {
	int fd;		 // Owned, unless it is standard output. Open for reading too, where it is seekable.
	int folder;	 // Borrowed; the names count from it. Or AT_FDCWD.
	char *name;	 // Owned; the final name, for messages too.
	char *temporary; // Owned; the name meanwhile, or NULL while the file has none.
	bool is_stream;	 // Standard output, a FIFO or a device: written in place, and not seekable.
	bool is_directory;
	bool skips_sync; // The caller may set it for what need not survive a power failure.
};

/** "-" is standard output. The file has mode 0600, as a recording reveals much. */
struct reel_error *reel_outfile_create(const char *path, struct reel_outfile **out);
/** A regular file in `folder`, whatever has that name now. */
struct reel_error *reel_outfile_create_in(int folder, const char *name, struct reel_outfile **out);
/** A directory, to be filled with files through `fd`. */
struct reel_error *reel_outfile_create_directory(const char *path, struct reel_outfile **out);
/**
 * Gives the output its final name. Without `replace`, an existing name fails with errnum EEXIST; it can be retried.
 * With it, a directory deletes the directory that it replaces, so the caller must have checked what that holds.
 */
struct reel_error *reel_outfile_commit_as(struct reel_outfile *file, const char *path, bool replace);
/** Commits under the name that it was created with, replacing what is there. */
struct reel_error *reel_outfile_commit(struct reel_outfile *file);
/** Leaves nothing behind unless the output was committed. */
void reel_outfile_free(struct reel_outfile *file);
REEL_DEFINE_AUTO(reel_outfile)

/** Renames a file or a directory. If `to` exists, it fails with errnum EEXIST. */
struct reel_error *reel_outfile_rename(int folder, const char *from, const char *to);
/** Refuses a link, a FIFO or a device of another user, who would get the output or choose where it goes. */
struct reel_error *reel_outfile_check_stream(const char *path);

/* For a file that is written under its own name, and can be removed meanwhile */

/** Whether `path` is the open file. */
bool reel_outfile_is_named(int fd, int folder, const char *path);
/**
 * Gives the open file the name `path`, unless it has it. That may take a copy, which then replaces the file behind `fd`
 * and is locked with flock. A directory is made anew, empty. If another file has the name, errnum is EEXIST.
 */
struct reel_error *reel_outfile_put_back(int fd, int folder, const char *path);
