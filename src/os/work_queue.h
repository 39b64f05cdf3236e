/* Work handed from one thread to another, first in, first out. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "base/error.h"

/** A member of the struct that describes the work. */
struct reel_work {
	void (*run)(struct reel_work *work); // It frees the work, or posts it on.
	struct reel_work *next;
};

/** Any thread posts; one thread polls `fd` and runs what has come. */
struct reel_work_queue {
	int fd; // Owned; readable after a post or a wake.
	pthread_mutex_t lock;
	struct reel_work *first, *last;
};

struct reel_error *reel_work_queue_open(struct reel_work_queue *queue);
void reel_work_queue_post(struct reel_work_queue *queue, struct reel_work *work);
/** Safe in a signal handler. */
void reel_work_queue_wake(struct reel_work_queue *queue);
/** Never waits for more to come. */
void reel_work_queue_run(struct reel_work_queue *queue);
/** Waits for a post or a wake. Gives false if `timeout` nanoseconds pass first. */
bool reel_work_queue_wait(struct reel_work_queue *queue, uint64_t timeout);
/** It must be empty. Accepts a zeroed queue. */
void reel_work_queue_close(struct reel_work_queue *queue);

/** A thread that runs the work posted to its queue. */
struct reel_worker {
	struct reel_work_queue queue;
	pthread_t thread;
	struct reel_work last_work;
	bool is_started, is_leaving;
	/** Optional: is called with `context` whenever `patience` nanoseconds pass without work. */
	void (*idle)(void *context);
	void *context;
	uint64_t patience;
};

/** `name` shows in ps; at most 15 characters. */
struct reel_error *reel_worker_start(struct reel_worker *worker, const char *name);
/** Lets it finish what was posted. Accepts a worker that was never started. */
void reel_worker_stop(struct reel_worker *worker);
