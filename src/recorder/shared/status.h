/* What a recorder's threads have to tell: its status, and the losses of each CPU. Any thread may make any call. */
#pragma once

#include <pthread.h>

#include "format/coverage.h"
#include "recorder/recorder.h"

struct reel_status {
	const struct reel_observer *observer; // Borrowed.
	pthread_mutex_t lock;
	struct reel_recorder_status status; // Under the lock, like the rest.
	struct reel_coverage kernel;	    // Only its losses are used.
	struct reel_error *fatal;	    // Owned; why the run has to end, or NULL.
	uint64_t last_note_time;
};

void reel_status_init(struct reel_status *shared_status, const struct reel_observer *observer);
void reel_status_release(struct reel_status *shared_status);

/** The status, for the caller alone until it unlocks. */
struct reel_recorder_status *reel_status_lock(struct reel_status *shared_status);
void reel_status_unlock(struct reel_status *shared_status);
/** Adds to one of the status's counters. */
#define reel_status_add(shared_status, counter, amount)                                                                \
	(reel_status_lock(shared_status)->counter += (amount), reel_status_unlock(shared_status))

void reel_status_count_loss(struct reel_status *shared_status, uint32_t cpu, uint64_t count, bool of_tasks);
/** Keeps it as the last error and tells the observer, unless it has just heard the same. Consumes it; NULL is none. */
void reel_status_report(struct reel_status *shared_status, struct reel_error *error);
/** Consumes an error that ends the run. The first one counts; NULL is none. */
void reel_status_fail(struct reel_status *shared_status, struct reel_error *error);
bool reel_status_has_failed(struct reel_status *shared_status);
