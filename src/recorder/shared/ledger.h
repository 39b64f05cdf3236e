/* What a recorder's threads have to tell: its status, and the losses of each CPU. Any thread may make any call. */
#pragma once

#include <pthread.h>

#include "format/coverage.h"
#include "recorder/recorder.h"

struct reel_ledger {
	const struct reel_observer *observer; // Borrowed.
	pthread_mutex_t lock;
	struct reel_recorder_status status; // Under the lock, like the rest.
	struct reel_coverage kernel;	    // Only its losses are used.
	struct reel_error *fatal;	    // Owned; why the run has to end, or NULL.
	uint64_t last_note_time;
};

void reel_ledger_init(struct reel_ledger *ledger, const struct reel_observer *observer);
void reel_ledger_release(struct reel_ledger *ledger);

/** The status, for the caller alone until it unlocks. */
struct reel_recorder_status *reel_ledger_lock(struct reel_ledger *ledger);
void reel_ledger_unlock(struct reel_ledger *ledger);
/** Adds to one of the status's counters. */
#define reel_ledger_add(ledger, counter, amount)                                                                       \
	(reel_ledger_lock(ledger)->counter += (amount), reel_ledger_unlock(ledger))

void reel_ledger_count_loss(struct reel_ledger *ledger, uint32_t cpu, uint64_t count, bool of_tasks);
/** Keeps it as the last error and tells the observer, unless it has just heard the same. Consumes it; NULL is none. */
void reel_ledger_report(struct reel_ledger *ledger, struct reel_error *error);
/** Consumes an error that ends the run. The first one counts; NULL is none. */
void reel_ledger_fail(struct reel_ledger *ledger, struct reel_error *error);
bool reel_ledger_has_failed(struct reel_ledger *ledger);
