/*
 * Memory for chunks. They expire in about the order in which they were made, so they are laid end to end in slabs that
 * are used again and again: a full window takes no page faults, and the heap cannot fragment.
 */
#pragma once

#include "order/chunk.h"

/** Any number of threads may share it. It outlives its chunks. */
struct reel_slab_pool;

/** Sizes the slabs so that `writers` partly used ones are small beside the budget. NULL when memory runs out. */
struct reel_slab_pool *reel_slab_pool_new(uint64_t budget, size_t writers);
void reel_slab_pool_free(struct reel_slab_pool *pool);
/** The account of every chunk that is made here. Others may be charged to it too. */
atomic_uint_least64_t *reel_slab_pool_account(struct reel_slab_pool *pool);

/** One thread's place in a slab. */
struct reel_slab_writer {
	struct reel_slab_pool *pool; // Borrowed.
	struct reel_slab *slab;	     // Counted; or NULL.
	size_t used;
};

/** Room for the next chunk, in which any one record fits. NULL when memory runs out. */
uint8_t *reel_slab_room(struct reel_slab_writer *writer, size_t *room);
/** Makes a chunk of the first summary->size bytes of that room. NULL when memory runs out. */
struct reel_chunk *reel_slab_commit(struct reel_slab_writer *writer, const struct reel_chunk_summary *summary);
void reel_slab_writer_release(struct reel_slab_writer *writer);
