/* For the writer: takes full blocks of records, compresses them if asked, writes them in order and indexes them. */
#pragma once

#include "format/time_index.h"

/** One file that records go to, with the block that is being filled. */
struct reel_block_file {
	int fd;		 // Owned by the writer, or borrowed by it; -1 until the file is used.
	char *name;	 // Owned.
	bool is_stream;	 // It cannot seek.
	bool reserves;	 // Its large writes get their disk space first.
	uint64_t offset; // Where the next write goes.
	struct reel_buffer records;
	struct reel_index_block block; // Its times, flags and samples.
};

struct reel_blocks {
	unsigned zstd_level, threads;
	bool swap;
	bool is_indexed;
	size_t block_size; // Smaller neighbours share an entry of the index.
	struct reel_time_index index;
	uint64_t written;			     // To all files.
	uint64_t plain_total;			     // Of the blocks that were written.
	REEL_VEC(struct reel_waiting_block) waiting; // To be compressed; the slots past `count` keep their memory.
	size_t waiting_count;
	uint64_t waiting_size;
	REEL_VEC(struct ZSTD_CCtx_s *) compressors; // Owned; by thread.
};

/** A compressed record decodes to no more than this, which the COMPRESSED feature must state. */
#define REEL_COMPRESSED_PIECE 64000

/** Writes bytes as they are. If that fails, a file that can seek is cut back to where it was. */
struct reel_error *reel_blocks_write(struct reel_blocks *blocks, struct reel_block_file *file, struct reel_bytes bytes);
/** Takes the file's block, and leaves it an empty one. The block may wait for others, to share threads with them. */
struct reel_error *reel_blocks_seal(struct reel_blocks *blocks, struct reel_block_file *file);
/** Writes the blocks that wait. */
struct reel_error *reel_blocks_drain(struct reel_blocks *blocks);
/** The most that `size` bytes of records take in the file, in up to `count` blocks. */
uint64_t reel_blocks_bound(const struct reel_blocks *blocks, uint64_t size, uint64_t count);
void reel_blocks_release(struct reel_blocks *blocks);
