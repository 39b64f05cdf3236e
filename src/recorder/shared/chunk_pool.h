/*
 * Memory for chunks. They expire in about the order in which they were made, so they are laid end to end in blocks that
 * are used again and again: a full window takes no page faults, and the heap cannot fragment.
 */
#pragma once

#include "order/chunk.h"

/** Any number of threads may share it. It outlives its chunks. */
struct reel_chunk_pool;

/** Sizes the blocks so that `writers` partly used ones are small beside the budget. NULL when memory runs out. */
struct reel_chunk_pool *reel_chunk_pool_new(uint64_t budget, size_t writers);
void reel_chunk_pool_free(struct reel_chunk_pool *pool);
/** The account of every chunk that is made here. Others may be charged to it too. */
atomic_uint_least64_t *reel_chunk_pool_account(struct reel_chunk_pool *pool);

/** One thread's place in a block. */
struct reel_chunk_writer {
	struct reel_chunk_pool *pool;  // Borrowed.
	struct reel_pool_block *block; // Counted; or NULL.
	size_t used;
};

/** Room for the next chunk, in which any one record fits. NULL when memory runs out. */
uint8_t *reel_chunk_writer_room(struct reel_chunk_writer *writer, size_t *room);
/** Makes a chunk of the first summary->size bytes of that room. NULL when memory runs out. */
struct reel_chunk *reel_chunk_writer_commit(struct reel_chunk_writer *writer, const struct reel_chunk_summary *summary);
void reel_chunk_writer_release(struct reel_chunk_writer *writer);
