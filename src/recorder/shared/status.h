/* A recorder's status and the losses of each CPU, shared by its threads. Any thread may make any call. */
#pragma once

#include <pthread.h>

#include "base/observer.h"
#include "format/coverage.h"
#include "recorder/shared/hook.h"

enum reel_recorder_state {
	REEL_RECORDER_READY,	 // Not run yet: hooks and events can be added.
	REEL_RECORDER_RECORDING, // Events are on.
	REEL_RECORDER_PAUSED,	 // Events are off, but tasks are still tracked.
	REEL_RECORDER_STOPPING,	 // The last records and files are being written.
	REEL_RECORDER_STOPPED,
};

struct reel_recorder_status {
	enum reel_recorder_state state;
	uint64_t start_time;	    // On the records' clock.
	struct reel_range coverage; // What a snapshot would hold now; without a window, the current file.
	bool is_shortened;	    // The budget makes that less than the window.
	uint64_t memory, budget;    // Bytes of records held, in the spool too, and their limit.
	uint64_t samples, bytes;    // Read from the rings so far.
	uint64_t samples_per_second;
	uint64_t lost;	     // Records that the kernel dropped because a ring was full.
	uint64_t lost_tasks; // Those of them from rings that carry task records.
	uint64_t dropped;    // Records that we dropped because the output was failing or too slow.
	uint64_t late;	     // Records that arrived behind the watermark. They are kept.
	uint64_t throttles;
	uint64_t stacks_truncated;		      // Of those that were unwound while recording,
	uint64_t stacks_skipped;		      // and how many of them because the worker was behind.
	uint64_t tasks;				      // Threads being tracked.
	uint64_t snapshots, rotations;		      // Complete files.
	uint64_t snapshots_pending, snapshots_failed; // A refusal is a failure.
	uint64_t bytes_written;
	bool has_exited; // The launched command has.
	int wait_status;
	char last_error[256]; // Or "". May hold untrusted bytes.
};

/** The status behind its lock, with what only the recorder needs. */
struct reel_status {
	const struct reel_observer *observer; // Borrowed.
	pthread_mutex_t lock;
	struct reel_recorder_status values; // Under the lock, like the rest.
	struct reel_coverage kernel;	    // Only its losses are used.
	struct reel_error *fatal;	    // Owned; why the run has to end, or NULL.
	uint64_t last_note_time;
};

void reel_status_init(struct reel_status *shared, const struct reel_observer *observer);
void reel_status_release(struct reel_status *shared);

/** The status, for the caller alone until it unlocks. */
struct reel_recorder_status *reel_status_lock(struct reel_status *shared);
void reel_status_unlock(struct reel_status *shared);
/** Adds to one of the status's counters. */
#define reel_status_add(shared, counter, amount)                                                                       \
	(reel_status_lock(shared)->counter += (amount), reel_status_unlock(shared))

void reel_status_count_loss(struct reel_status *shared, uint32_t cpu, uint64_t count, bool of_tasks);
/** Keeps the error as the last one, and tells the observer unless it is a repeat. Consumes it; NULL is none. */
void reel_status_report(struct reel_status *shared, struct reel_error *error);
/** Consumes an error that ends the run. The first one counts; NULL is none. */
void reel_status_fail(struct reel_status *shared, struct reel_error *error);
bool reel_status_has_failed(struct reel_status *shared);
