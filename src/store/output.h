/* Where a writer writes: a file, a pipe or a directory that appears under its name only when it is complete. */
#pragma once

#include "os/outfile.h"
#include "store/input.h"

struct reel_output {
	int fd;			   // Borrowed from `file`; for reel_writer_open.
	enum reel_form form;	   // As asked for, except that a file which cannot seek becomes a pipe.
	char *name;		   // Owned; the final name.
	struct reel_outfile *file; // Owned.
};

/** "-" is standard output. */
struct reel_error *reel_output_create(const char *path, enum reel_form form, struct reel_output **output);
/**
 * Gives it its final name. Without `replace`, an existing name fails with errnum EEXIST; it can be retried.
 * A directory replaces only a file, or a directory that holds nothing but a recording.
 */
struct reel_error *reel_output_commit_as(struct reel_output *output, const char *path, bool replace);
/** Leaves nothing behind unless it was committed. */
void reel_output_free(struct reel_output *output);
REEL_DEFINE_AUTO(reel_output)

/** Fails if `path` is a directory that holds anything but the files of a recording. */
struct reel_error *reel_output_check_removable(const char *path);
