/*
 * The files inside an archive, which is a recording with the BUNDLE feature. Its body is little-endian: u32 version,
 * then for each file u8 id size, 20 id bytes, leaf and path with their NULs, u64 size, u64 packed size, a zstd frame.
 */
#pragma once

#include "symbols/files/cache.h"

struct reel_bundle_entry {
	struct reel_cache_key key;
	uint64_t size;
	struct reel_bytes packed;
};

/** Steps through the files, from *position = 0 until false. They point into the meta. */
bool reel_bundle_next(const struct reel_meta *meta, size_t *position, struct reel_bundle_entry *entry);
/** Unpacks into a nameless file. */
struct reel_error *reel_bundle_unpack(const struct reel_bundle_entry *entry, int *fd);
/** -1 if the recording has no such file, or it is damaged. */
int reel_bundle_open(const struct reel_meta *meta, const struct reel_cache_key *key);
/** Appends a file to the feature's body, which starts out as a zeroed buffer. */
struct reel_error *reel_bundle_add(struct reel_buffer *body, const struct reel_cache_key *key,
				   struct reel_bytes content);
