/*
 * A blocked thread's stack holds still, so it need not be taken at each switch: it is read late, and only for the waits
 * that last. The watcher is a stage of a recorder. It follows the recorded threads in the scheduler model, and has the
 * thread reel-waits read those that have been blocked for a while, those that were blocked before the recording, and a
 * few of those that wait briefly but often. That thread also polls their cgroups for throttling. What it finds enters
 * the stream as the samples of format/wait_notes.h, and is said again in each file that begins during the wait. Only
 * recorded tasks are read, and none is ever stopped, signalled or traced.
 */
#pragma once

#include "capture/session.h"
#include "recorder/recorder.h"
#include "sched/wait_rules.h"

/** The time between passes over the rings that lets a wait of 50 ms be read. */
#define REEL_WAIT_INTERVAL REEL_MS(20)

struct reel_wait_watcher;

/** All is borrowed for the watcher's life. */
struct reel_wait_watcher_options {
	struct reel_recorder *recorder;
	const struct reel_recorder_settings *settings;
	struct reel_capture *capture;
	const char *cgroups; // The target, as -G takes it; or NULL.
	struct reel_wait_rules rules;
	bool reads_memory;   // Otherwise a stack ends at its innermost user frame, and no mutex has an owner.
	bool is_continuous;  // Otherwise only the threads that are blocked at the start are read.
	bool is_last_resort; // Reads nothing until the end, and then only if the recording has no sample.
	bool notes_throttling;
};

/** Declares the notes' events, and adds its hook. Call it before adding the stages that are to see the notes. */
struct reel_error *reel_wait_watcher_new(const struct reel_wait_watcher_options *options,
					 struct reel_wait_watcher **out);
/** How many waits of 100 ms or more ended unread, as too many came at once or the recorder was held up. */
uint64_t reel_wait_watcher_unread(const struct reel_wait_watcher *watcher);
/** After the recorder's run, and before the recorder is freed. */
void reel_wait_watcher_free(struct reel_wait_watcher *watcher);
