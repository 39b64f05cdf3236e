/* What the users of a recorder give it and hear from it: hooks, requests for snapshots, and saved files. */
#pragma once

#include "order/batch.h"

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
	/** A ring has lost samples strictly between these times. It comes before the stages see what follows the start.
	 */
	struct reel_error *(*loss)(void *context, struct reel_range range, uint32_t cpu);
	/** Events are on, and a command has been released. */
	struct reel_error *(*started)(void *context);
	/** Events are off. It is called after a failure too, so that a thread which uses the recorder can be ended. */
	void (*stopping)(void *context);
	/** The launched command has ended, with a status as from waitpid. Snapshots can still be asked for. */
	struct reel_error *(*exited)(void *context, int wait_status);
	/** For every file, after a request's own callback. */
	reel_saved_fn *saved;
};

/** A vector as in base/vec.h. */
struct reel_recorder_hooks {
	struct reel_recorder_hook *items;
	size_t count, capacity;
};
