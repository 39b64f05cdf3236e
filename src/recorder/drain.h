/* The threads that empty the rings into chunks. They only copy, and wait for nothing but the kernel. */
#pragma once

#include "os/work_queue.h"
#include "recorder/placement.h"
#include "recorder/shared/chunk_pool.h"

/** All pointers are borrowed. */
struct reel_drain_options {
	struct reel_ring_source *source;
	const struct reel_drain_groups *groups;
	struct reel_chunk_pool *pool;
	struct reel_chunk_pool *copies_pool; // For the samples that are to be unwound, if the source has any.
	struct reel_work_queue *taker;	     // Is woken when there is something to take.
	uint64_t interval;
	uint64_t wake_bytes;  // So many untaken samples wake the taker before the interval is over.
	uint64_t max_backlog; // With more bytes untaken the rings are left to fill, and the kernel counts the loss.
	unsigned realtime_priority;
	const struct reel_observer *observer;
};

struct reel_drain;

struct reel_error *reel_drain_start(const struct reel_drain_options *options, struct reel_drain **out);
/**
 * Moves the chunks so far into the empty list; the caller may still write to them. Every ring has been drained since
 * *time, which is 0 before the first pass. Samples that are to be unwound are in chunks of their own, which are charged
 * to the account of `copies_pool`.
 */
struct reel_error *reel_drain_take(struct reel_drain *drain, struct reel_chunks *chunks, uint64_t *time);
/** Asks for a pass over all rings now. */
void reel_drain_hurry(struct reel_drain *drain);
/** Returns after a last pass. Its chunks are still to be taken. */
void reel_drain_finish(struct reel_drain *drain);
void reel_drain_free(struct reel_drain *drain);
