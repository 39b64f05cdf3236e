/*
 * What follows when a file is complete. A delivery carries the file through these steps, in this order:
 *
 *   reel-finish     waits until it is on the disk, and copies the binaries that it names into the cache
 *   the recorder    announces it; a callback may ask for runs of --on-snapshot
 *   reel-hook       writes its report, if one is wanted, and runs --on-snapshot
 *   reel-keep-if    runs --keep-if, and deletes the file if that says so
 *   reel-janitor    lets the retention rules have the file, and applies them
 *
 * Each slow step has its own thread, so that none holds up a writer or an announcement. If 64 files wait for a hook,
 * the next ones pass it by.
 */
#pragma once

#include <stdatomic.h>

#include "os/work_queue.h"
#include "recorder/binaries/keeper.h"
#include "recorder/files/retention.h"
#include "recorder/shared/status.h"

struct reel_save_callback {
	reel_saved_fn *done;
	void *context;
};

/** May write PATH.txt, and append variables for the hook as in struct reel_hook_run. It may block. */
typedef struct reel_error *reel_prepare_fn(void *context, const char *path, struct reel_buffer *variables);

/** What is to be done with each snapshot. It must outlive the recorder's run. */
struct reel_snapshot_hook {
	reel_prepare_fn *prepare; // Or NULL.
	void *context;
	const char *command;		// Borrowed; or NULL.
	atomic_uint_least64_t failures; // Runs that failed or were left out.
};

struct reel_hook_run {
	struct reel_snapshot_hook *hook; // Borrowed.
	struct reel_buffer variables;	 // NAME=value, each ended by a NUL.
};

/** One file on its way through the steps, or the failure to write it. */
struct reel_delivery {
	struct reel_work work;
	struct reel_after_save *after_save; // Borrowed.
	struct reel_saved saved;	    // Its path and error are filled in from the next two.
	char *path;			    // Owned.
	struct reel_error *error;	    // Owned.
	bool is_retained;		    // It has a timestamp, so --keep-if and the retention rules apply.
	bool needs_sync;		    // Its writer has not waited for the disk.
	int hold;			    // Owned; keeps it from being pruned until the last step. Or -1.
	struct reel_usage usage;	    // Not known for a file that was left unfinished.
	REEL_VEC(struct reel_save_callback) waiters;
	REEL_VEC(struct reel_hook_run) runs; // Firings that share a rotated file have one each.
};

/** A thread that runs one hook for one file after another. */
struct reel_hook_runner {
	struct reel_worker worker;
	atomic_size_t waiting;
};

struct reel_after_save {
	/* Set these, and zero the rest. All are borrowed. */
	const struct reel_recorder_settings *settings;
	const struct reel_meta *meta;
	struct reel_status *status;
	struct reel_retention *retention;
	struct reel_keeper *keeper; // Or NULL.
	struct reel_work_queue *recorder;
	reel_saved_fn *announce; // On the recorder's thread, after the waiters.
	void *context;

	struct reel_worker finisher, janitor;
	struct reel_hook_runner on_snapshot, keep_if;
	struct reel_work pruning;
	atomic_bool is_pruning_due;
	atomic_size_t unannounced;
};

struct reel_error *reel_after_save_start(struct reel_after_save *after_save);
/** NULL when memory runs out. Every delivery must be sent. Any thread may make these three calls. */
struct reel_delivery *reel_delivery_new(struct reel_after_save *after_save, enum reel_saved_kind kind);
void reel_delivery_send(struct reel_delivery *delivery);
/** Applies the retention rules soon. */
void reel_after_save_prune(struct reel_after_save *after_save);
/** On the recorder's thread, once nothing more can be sent: waits for all steps, the hooks included. */
void reel_after_save_stop(struct reel_after_save *after_save);

/** Asks for a run on the file that is being announced, which must have a path. Takes over the variables. */
struct reel_error *reel_saved_add_run(const struct reel_saved *saved, struct reel_hook_run run);
/** Does a run on the caller's thread, which must hold the file. The files that it writes are marked for retention. */
struct reel_error *reel_hook_run(struct reel_hook_run *run, const char *path, uint64_t timeout);
