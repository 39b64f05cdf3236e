/*
 * What follows when a file is complete. Its binaries are cached, the recorder announces it, --keep-if judges it, and
 * old files are pruned. The slow steps have threads of their own, so that none holds up a writer or an announcement.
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

/** One file on its way, or the failure to write it. */
struct reel_delivery {
	struct reel_work work;
	struct reel_after_save *after_save; // Borrowed.
	struct reel_saved saved;	    // Its path and error are filled in from the next two.
	char *path;			    // Owned.
	struct reel_error *error;	    // Owned.
	bool is_retained;		    // The retention named it, and holds it.
	REEL_VEC(struct reel_save_callback) waiters;
};

struct reel_after_save {
	/* Set these, and zero the rest. All are borrowed. */
	const struct reel_recorder_settings *settings;
	struct reel_status *shared_status;
	struct reel_retention *retention;
	struct reel_keeper *keeper; // Or NULL.
	struct reel_work_queue *recorder;
	reel_saved_fn *announce; // On the recorder's thread, after the waiters.
	void *context;

	struct reel_worker finisher, janitor;
	struct reel_work pruning;
	atomic_bool is_pruning_due;
	atomic_size_t unannounced, unjudged;
};

struct reel_error *reel_after_save_start(struct reel_after_save *after_save);
/** NULL when memory runs out. Every delivery must be sent. Any thread may make these three calls. */
struct reel_delivery *reel_delivery_new(struct reel_after_save *after_save, enum reel_saved_kind kind);
void reel_delivery_send(struct reel_delivery *delivery);
/** Applies the retention rules soon. */
void reel_after_save_prune(struct reel_after_save *after_save);
/** On the recorder's thread, once nothing more can be sent: waits for all that is under way. */
void reel_after_save_stop(struct reel_after_save *after_save);
