/*
 * An input's records as plain bytes that can be read at any position, wherever they lie: in its files, in blocks that
 * we compressed, or in a spill. Positions run on from one segment to the next, and no record crosses a segment's end.
 */
#pragma once

#include <sys/stat.h>

#include "base/buffer.h"
#include "base/vec.h"
#include "store/spill.h"

struct reel_stored_file {
	char *path; // Owned.
	int fd;	    // Owned. -1 if descriptors are scarce, so that it is opened for each read.
	struct stat status;
};

enum reel_segment_kind { REEL_SEGMENT_PLAIN, REEL_SEGMENT_COMPRESSED, REEL_SEGMENT_SPILLED };

struct reel_segment {
	enum reel_segment_kind kind;
	uint32_t file;
	uint64_t position, size;
	uint64_t offset;      // In the file; for a spilled one, in the spill.
	uint64_t stored_size; // Of a compressed one.
};

/** From this position on, spilled bytes came from this offset: one by one, or all out of one compressed record. */
struct reel_provenance {
	uint64_t position, offset;
	bool is_compressed;
};

struct reel_source {
	REEL_VEC(struct reel_stored_file) files;
	REEL_VEC(struct reel_segment) segments;
	struct reel_spill *spill; // Owned; NULL until a segment needs it.
	REEL_VEC(struct reel_provenance) provenance;
	struct reel_feed *feed; // Owned; the rest of a stream, or NULL once all of it is here.
	bool swap;
};

/** One thread's means of reading compressed segments. Zeroed at first. */
struct reel_source_cache {
	const struct reel_segment *segment; // Borrowed; the one in `plain`.
	struct reel_buffer stored, plain;
	struct ZSTD_DCtx_s *decoder; // Owned.
};

/** Takes over `fd`, whether it succeeds or not. */
struct reel_error *reel_source_add_file(struct reel_source *source, const char *path, int fd);
/** Closes the newest file if few descriptors are left. */
void reel_source_spare_descriptor(struct reel_source *source);
/** Gives the segment its position. */
struct reel_error *reel_source_add_segment(struct reel_source *source, struct reel_segment segment);
uint64_t reel_source_size(const struct reel_source *source);

/** Any number of threads may read at once. A compressed segment that cannot be decoded gives REEL_ERR_CORRUPT. */
struct reel_error *reel_source_read(const struct reel_source *source, struct reel_source_cache *cache,
				    uint64_t position, void *data, size_t size);
void reel_source_locate(const struct reel_source *source, uint64_t position, const char **file, uint64_t *offset);

/** The zstd bytes of a COMPRESSED or COMPRESSED2 record, header and all. */
struct reel_bytes reel_compressed_payload(struct reel_bytes record, bool swap);

void reel_source_cache_release(struct reel_source_cache *cache);
/** The feed is freed by whoever started it. */
void reel_source_free(struct reel_source *source);
