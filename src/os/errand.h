/* Work handed from one thread to another, first in, first out. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "base/error.h"

/** A member of the struct that describes the work. */
struct reel_errand {
	void (*run)(struct reel_errand *errand); // It frees the errand, or posts it on.
	struct reel_errand *next;
};

/** Any thread posts; one thread polls `fd` and runs what has come. */
struct reel_mailbox {
	int fd; // Owned; readable after a post or a wake.
	pthread_mutex_t lock;
	struct reel_errand *first, *last;
};

struct reel_error *reel_mailbox_open(struct reel_mailbox *mailbox);
void reel_mailbox_post(struct reel_mailbox *mailbox, struct reel_errand *errand);
/** Safe in a signal handler. */
void reel_mailbox_wake(struct reel_mailbox *mailbox);
/** Never waits for more to come. */
void reel_mailbox_run(struct reel_mailbox *mailbox);
/** Waits for a post or a wake. Gives false if `timeout` nanoseconds pass first. */
bool reel_mailbox_wait(struct reel_mailbox *mailbox, uint64_t timeout);
/** It must be empty. Accepts a zeroed mailbox. */
void reel_mailbox_close(struct reel_mailbox *mailbox);

/** A thread that runs the errands posted to its mailbox. */
struct reel_worker {
	struct reel_mailbox mailbox;
	pthread_t thread;
	struct reel_errand farewell;
	bool is_started, is_leaving;
	/** Optional: is called with `context` whenever `patience` nanoseconds pass without an errand. */
	void (*idle)(void *context);
	void *context;
	uint64_t patience;
};

/** `name` shows in ps; at most 15 characters. */
struct reel_error *reel_worker_start(struct reel_worker *worker, const char *name);
/** Lets it finish what was posted. Accepts a worker that was never started. */
void reel_worker_stop(struct reel_worker *worker);
