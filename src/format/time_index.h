/* The TIME_INDEX feature: where each stretch of time lies in a file that we wrote. docs/format.md has the bytes. */
#pragma once

#include "format/meta.h"

#define REEL_TIME_INDEX_VERSION 1

enum reel_index_flag {
	/** It holds a record that changes tasks, or one with no time, other than a round marker. */
	REEL_INDEX_HAS_STATE = 1,
	/**
	 * It holds an event's first sample, the first switch record of a type, or any record but those and round
	 * markers. An index in which no block has this flag does not tell.
	 */
	REEL_INDEX_IS_NOTABLE = 2,
};

/** A block starts at a record. In a compressed file it is COMPRESSED records that make up whole zstd frames. */
struct reel_index_block {
	uint64_t stored_size; // In the file. Blocks follow each other from the start of the data section.
	uint64_t plain_size;  // Once decompressed; at most REEL_INDEX_MAX_COMPRESSED_BLOCK if it is compressed.
	uint64_t first_time, last_time; // The least and greatest among its timed records; both 0 if it has none.
	uint32_t flags;
	uint32_t samples;
};

#define REEL_INDEX_MAX_COMPRESSED_BLOCK REEL_MIB(4)

struct reel_time_index {
	uint64_t first_sample_time, last_sample_time;
	REEL_VEC(struct reel_index_block) blocks;
};

/** False if the feature is absent, of a later version, fails its checksum, or does not add up to `data_size`. */
bool reel_time_index_decode(const struct reel_meta *meta, uint64_t data_size, struct reel_time_index *index);
void reel_time_index_encode(const struct reel_time_index *index, struct reel_buffer *out);
void reel_time_index_release(struct reel_time_index *index);
