/*
 * The recorder: rings in; a window, files or just live stages out. It handles no signals and prints nothing.
 * Make one, add hooks and events, then call reel_recorder_run, whose thread is "the recorder's thread" below.
 * Other threads drain the rings and write the files, so that neither a hook nor a disk holds up recording.
 */
#pragma once

#include "order/batch.h"
#include "recorder/shared/settings.h"
#include "tasks/tasks.h"

struct reel_recorder;
struct reel_ring_source;

enum reel_recorder_state {
	REEL_RECORDER_READY,	 // Not run yet: hooks and events can be added.
	REEL_RECORDER_RECORDING, // Events are on.
	REEL_RECORDER_PAUSED,	 // Events are off, but tasks are still tracked.
	REEL_RECORDER_STOPPING,	 // The last records and files are being written.
	REEL_RECORDER_STOPPED,
};

/** Borrows the source (recorder/source.h), and the strings and observer in the settings. */
struct reel_error *reel_recorder_new(const struct reel_recorder_settings *settings, struct reel_ring_source *source,
				     struct reel_recorder **out);
/** Records until it is stopped or the target has gone, and returns once every file is complete. Call it once. */
struct reel_error *reel_recorder_run(struct reel_recorder *recorder);
void reel_recorder_free(struct reel_recorder *recorder);
REEL_DEFINE_AUTO(reel_recorder)

/* Before the run */

/** The events and features. It may be changed until the run starts: events are fixed from then on. */
struct reel_meta *reel_recorder_meta(struct reel_recorder *recorder);
/** Appends a synthetic event with an id of its own. Its samples have event 0's fixed fields, and `more_fields`. */
struct reel_error *reel_recorder_declare(struct reel_recorder *recorder, const char *name, uint64_t more_fields,
					 struct reel_event **event);

enum reel_saved_kind {
	REEL_SAVED_SNAPSHOT,
	REEL_SAVED_ROTATED,
	REEL_SAVED_FINAL, // The last window, or the last file.
};

/** A file that is complete, or that could not be written. It lasts for the callback. */
struct reel_saved {
	enum reel_saved_kind kind;
	const char *path;		// NULL on failure.
	const struct reel_error *error; // NULL on success.
	struct reel_range range;	// The time that it covers.
	uint64_t bytes, samples;
	bool is_shortened; // The budget cut off the start of the window.
	bool is_stream;	   // It went to standard output or a FIFO, and cannot be read back.
};

typedef void reel_saved_fn(void *context, const struct reel_saved *saved);

/** Any member may be NULL. All are called on the recorder's thread, must not block, and end the run if they fail. */
struct reel_recorder_hook {
	void *context;
	/**
	 * A serial stage, in time order, behind those added earlier. What it adds or removes is so in the window and
	 * the files too. A record that changes tasks ends its batch, and reaches reel_recorder_tasks after the stages.
	 * The final batch has is_last, and its watermark is the end of the recording.
	 */
	struct reel_error *(*stage)(void *context, struct reel_batch *batch);
	/** The stage needs only the records that change tasks. If all say so, samples are neither sorted nor shown. */
	bool tasks_only;
	/** The stages have seen all before `watermark`. Comes at least once an interval, also when nothing happens. */
	struct reel_error *(*tick)(void *context, uint64_t watermark);
	/**
	 * A snapshot or a rotated file is ending, and the stages have seen exactly what precedes the end of `range`.
	 * Appends records for that file alone, with times in the range, such as the spans that are still open.
	 */
	struct reel_error *(*edge)(void *context, struct reel_range range, struct reel_buffer *records);
	/** Events are on, and a command has been released. */
	struct reel_error *(*started)(void *context);
	/** The launched command has ended, with a status as from waitpid. Snapshots can still be asked for. */
	struct reel_error *(*exited)(void *context, int wait_status);
	/** For every file, after a request's own callback. */
	reel_saved_fn *saved;
};

/** Copies the hook. */
struct reel_error *reel_recorder_add_hook(struct reel_recorder *recorder, const struct reel_recorder_hook *hook);

/* Before the run, or on the recorder's thread */

typedef struct reel_error *reel_watch_fn(void *context, int fd, short revents);

/** Calls `ready` whenever poll reports `events` on `fd`. Watching a descriptor again replaces its entry. */
struct reel_error *reel_recorder_watch(struct reel_recorder *recorder, int fd, short events, reel_watch_fn *ready,
				       void *context);
void reel_recorder_unwatch(struct reel_recorder *recorder, int fd);
/** In PRESENT mode. Within a stage it is exact for every record of the batch. The pointer never changes. */
const struct reel_tasks *reel_recorder_tasks(const struct reel_recorder *recorder);

/* From any thread, hooks included */

/** The time on the records' clock. */
uint64_t reel_recorder_now(const struct reel_recorder *recorder);
/** Copies whole records into the stream, ahead of the stages. Stamp them with reel_recorder_now. */
struct reel_error *reel_recorder_inject(struct reel_recorder *recorder, struct reel_bytes records);

struct reel_snapshot_request {
	/**
	 * An end of 0 is now. A future end is waited for, unless the recorder stops first; one that the stages have
	 * passed moves up to where they are. A start of 0 is one window before the end that was asked for. The window
	 * holds on to the start meanwhile, as far as the budget allows.
	 */
	struct reel_range range;
	struct reel_bytes records; // Copied. For this file alone, such as its cause. Times are moved into the range.
	const char *path;	   // Copied. NULL: OUTPUT.YYYYMMDDhhmmssCC.
	reel_saved_fn *done;	   // May be NULL. Called once, on the recorder's thread, unless the request fails.
	void *context;
};

/**
 * Saves the window. Without one it rotates at the range's end instead, with `records` in the file that ends there.
 * Fails once the recorder has taken its last records. `ticket` may be NULL.
 */
struct reel_error *reel_recorder_snapshot(struct reel_recorder *recorder, const struct reel_snapshot_request *request,
					  uint64_t *ticket);
/** Moves the end of a snapshot that is still waiting for it. Otherwise it does nothing. */
void reel_recorder_move_end(struct reel_recorder *recorder, uint64_t ticket, uint64_t end);
/** Replaces the records of a snapshot that is still waiting. Otherwise it does nothing. */
struct reel_error *reel_recorder_amend(struct reel_recorder *recorder, uint64_t ticket, struct reel_bytes records);
/** Completes the current file now, or saves the window if there is one. */
struct reel_error *reel_recorder_rotate(struct reel_recorder *recorder, reel_saved_fn *done, void *context);
/** Turns the event of that name on or off, or all of them for NULL. It has happened when this returns. */
struct reel_error *reel_recorder_enable(struct reel_recorder *recorder, const char *event, bool on);
/** Makes the run end. Safe in a signal handler. */
void reel_recorder_stop(struct reel_recorder *recorder);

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
	uint64_t tasks;				      // Threads being tracked.
	uint64_t snapshots, rotations;		      // Complete files.
	uint64_t snapshots_pending, snapshots_failed; // A refusal is a failure.
	uint64_t bytes_written;
	bool has_exited; // The launched command has.
	int wait_status;
	char last_error[256]; // Or "". May hold untrusted bytes.
};

void reel_recorder_status(struct reel_recorder *recorder, struct reel_recorder_status *status);
/** Steps through the CPUs that lost records, from *position = 0 until false. */
bool reel_recorder_next_loss(struct reel_recorder *recorder, size_t *position, uint32_t *cpu, uint64_t *lost);
/** Tells the observer of a failure that recording survives, and keeps it as the last error. Consumes `error`. */
void reel_recorder_report(struct reel_recorder *recorder, struct reel_error *error);
