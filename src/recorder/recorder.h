/*
 * The recorder turns the kernel's rings into a window, files, or only a stream for live stages. Draining threads copy
 * the rings into chunks. The thread that calls reel_recorder_run, "the recorder's thread", takes the chunks in rounds:
 * it tracks tasks, runs the hooks on all records before a watermark, and hands the chunks to a sink, whose own threads
 * write the files. It must never block. The recorder handles no signals and prints nothing.
 */
#pragma once

#include "recorder/shared/hook.h"
#include "recorder/shared/settings.h"
#include "recorder/shared/status.h"
#include "tasks/tasks.h"

struct reel_recorder;
struct reel_ring_source;
struct reel_python_stacks;
struct reel_unwinder;

/** Refuses what makes no sense, with REEL_ERR_USAGE and in the words of `perfreel record`. Opens nothing. */
struct reel_error *reel_recorder_settings_check(const struct reel_recorder_settings *settings);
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

/** From the `started` hooks until the run ends. See recorder/stacks/unwinder.h. */
struct reel_unwinder *reel_recorder_unwinder(const struct reel_recorder *recorder);
/** Likewise; NULL unless samples are unwound. */
struct reel_python_stacks *reel_recorder_python_stacks(const struct reel_recorder *recorder);
/** The time on the records' clock. */
uint64_t reel_recorder_now(const struct reel_recorder *recorder);
/** Copies whole records into the stream, ahead of the stages. Stamp them with reel_recorder_now. */
struct reel_error *reel_recorder_inject(struct reel_recorder *recorder, struct reel_bytes records);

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

void reel_recorder_status(struct reel_recorder *recorder, struct reel_recorder_status *status);
/** Steps through the CPUs that lost records, from *position = 0 until false. */
bool reel_recorder_next_loss(struct reel_recorder *recorder, size_t *position, uint32_t *cpu, uint64_t *lost);
/** Tells the observer of a failure that recording survives, and keeps it as the last error. Consumes `error`. */
void reel_recorder_report(struct reel_recorder *recorder, struct reel_error *error);
