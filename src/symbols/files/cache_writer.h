/*
 * Adds files to the build-id cache. DIRECTORY/.perfreel has a link to each file that we added, dated by its last use.
 * Only those count towards the limit, and only those are ever removed. DIRECTORY/.perfreel-needs has a list for each
 * saved recording, of NUL-terminated strings: its inode, its path, and the names of the links that it needs. A file
 * stays, even past the limit, while it is listed by a recording that still exists.
 */
#pragma once

#include "symbols/files/cache.h"

/** For the files of one recording. Set the first two members. */
struct reel_cache_writer {
	const char *directory; // Borrowed.
	uint64_t limit;
	struct reel_buffer needs; // The names of the links that were used.
	int lock;		  // Owned, once there are needs; keeps other processes from removing files meanwhile.
	bool has_added;
	uint64_t used;	// By all our files, if finishing has measured it.
	size_t removed; // Files that had to go.
};

/**
 * Notes that the recording at `path` needs the files that were used, and then removes what takes the cache over its
 * limit. Unless it `tidies`, it does the latter only if something was added.
 */
struct reel_error *reel_cache_finish(struct reel_cache_writer *writer, const char *path, bool tidies);
void reel_cache_writer_release(struct reel_cache_writer *writer);

/** Whether the cache has the file. If so, it counts as used now. */
bool reel_cache_touch(struct reel_cache_writer *writer, const struct reel_cache_key *key);

/* Each replaces what is there. They fail with REEL_ERR_LIMIT for a file that is larger than the limit. */

struct reel_error *reel_cache_put_bytes(struct reel_cache_writer *writer, const struct reel_cache_key *key,
					struct reel_bytes content);
struct reel_error *reel_cache_put_file(struct reel_cache_writer *writer, const struct reel_cache_key *key, int fd);
/** For a file that grows at its end: copies only what is new, up to `end`. */
struct reel_error *reel_cache_put_log(struct reel_cache_writer *writer, const struct reel_cache_key *key, int fd,
				      uint64_t end);

/** Copies the bytes from `start` to `end` to the same place in another file, which is named for messages. */
struct reel_error *reel_copy_range(int from, int to, const char *name, uint64_t start, uint64_t end);
