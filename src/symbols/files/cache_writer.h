/*
 * Adds files to the build-id cache, within a size limit. DIRECTORY/.perfreel has a link to each file that we added,
 * dated by its last use. Only those count towards the limit, and only those are ever removed.
 */
#pragma once

#include "symbols/files/cache.h"

/** For one batch of files, which are never removed to make room for each other. Set the first two members. */
struct reel_cache_writer {
	const char *directory; // Borrowed.
	uint64_t limit;
	uint64_t started; // Wall-clock time of the first call.
	bool has_measured;
	uint64_t used;
	size_t removed; // Files that had to go.
};

/** Whether the cache has the file. If so, it counts as used now. */
bool reel_cache_touch(struct reel_cache_writer *writer, const struct reel_cache_key *key);

/* Each replaces what is there. They fail with REEL_ERR_LIMIT if there is no room. */

struct reel_error *reel_cache_put_bytes(struct reel_cache_writer *writer, const struct reel_cache_key *key,
					struct reel_bytes content);
struct reel_error *reel_cache_put_file(struct reel_cache_writer *writer, const struct reel_cache_key *key, int fd);
/** For a file that grows at its end: copies only what is new. */
struct reel_error *reel_cache_put_log(struct reel_cache_writer *writer, const struct reel_cache_key *key, int fd);

/** Copies the bytes from `start` to `end` to the same place in another file, which is named for messages. */
struct reel_error *reel_copy_range(int from, int to, const char *name, uint64_t start, uint64_t end);
