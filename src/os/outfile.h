/* An output that appears under its final name only when it is complete. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct reel_outfile {
	int fd;		 // Owned, unless it is standard output. Open for reading too, where it is seekable.
	char *name;	 // Owned; the final name, for messages too.
	char *temporary; // Owned; the name meanwhile, or NULL while the file has none.
	bool is_stream;	 // Standard output, a FIFO or a device: written in place, and not seekable.
};

/** "-" is standard output. The file has mode 0600, as a recording reveals much. */
struct reel_error *reel_outfile_create(const char *path, struct reel_outfile **out);
/** Gives the file its final name. Without `replace`, an existing name fails with errnum EEXIST; it can be retried. */
struct reel_error *reel_outfile_commit_as(struct reel_outfile *file, const char *path, bool replace);
/** Commits under the name that it was created with, replacing what is there. */
struct reel_error *reel_outfile_commit(struct reel_outfile *file);
/** Leaves nothing behind unless the file was committed. */
void reel_outfile_free(struct reel_outfile *file);

REEL_DEFINE_AUTO(reel_outfile)
