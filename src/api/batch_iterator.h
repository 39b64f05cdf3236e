/*
 * Lets a caller pull batches from a pass, which pushes them. The pass runs on a thread of its own, and waits at each
 * batch until the caller asks for the next.
 */
#pragma once

#include <pthread.h>

#include "query/query.h"

struct reel_batch_iterator {
	struct reel_query *query; // Borrowed.
	pthread_t thread;
	bool is_running;
	pthread_mutex_t lock; // Guards all below.
	pthread_cond_t changed;
	const struct reel_batch *offered; // Borrowed from the pass, which waits until this is NULL again.
	bool is_taken, has_ended, is_cancelled;
	struct reel_error *error; // Owned.
};

/** Starts a pass over the query's samples in time order. */
struct reel_error *reel_batch_iterator_start(struct reel_batch_iterator *iterator, struct reel_query *query);
/** Gives back the previous batch, and waits for the next. NULL at the end. */
struct reel_error *reel_batch_iterator_next(struct reel_batch_iterator *iterator, const struct reel_batch **batch);
/** Stops the pass. A zeroed iterator needs nothing. */
void reel_batch_iterator_release(struct reel_batch_iterator *iterator);
