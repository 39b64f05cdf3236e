/* The daemon's configuration, which docs/daemon.md describes. perf daemon's files are valid ones. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/observer.h"
#include "daemon/words.h"
#include "recorder/files/after_save.h"

#define REEL_MAX_RECORDERS 128

enum reel_restart { REEL_RESTART_ALWAYS, REEL_RESTART_ON_FAILURE, REEL_RESTART_NEVER };

/** What the daemon must know of a recorder's arguments. Paths count from the recorder's folder. */
struct reel_recorder_plan {
	char *output;		    // Owned.
	char *spool;		    // Owned; or NULL.
	struct reel_error *missing; // Owned; why one of its events cannot be found now, or NULL.
	char *on_snapshot;	    // Owned; or NULL.
	reel_prepare_fn *explain;   // NULL without --explain. Its context is the recorder's arguments.
	uint64_t hook_timeout;	    // 0: the default.
	unsigned compression;
	bool has_window;
};

struct reel_recorder_config {
	char *name;			 // Owned.
	struct reel_arguments arguments; // For `record`.
	struct reel_recorder_plan plan;
	enum reel_restart restart;
	unsigned line; // Of `run`, or else of the section.
};

void reel_recorder_config_release(struct reel_recorder_config *recorder);
/** Fails if one of its events cannot be found. At the daemon's start that is left to the recorder: it may yet appear.
 */
struct reel_error *reel_recorder_config_verify(const struct reel_recorder_config *recorder, const char *path);

struct reel_config {
	char *base;	      // Owned; absolute.
	uint64_t disk_budget; // Or 0.
	uint64_t stop_timeout;
	gid_t group; // Or REEL_NO_GROUP.
	REEL_VEC(struct reel_recorder_config) recorders;
};

void reel_config_release(struct reel_config *config);

/** Checks the arguments of `record` without opening anything. `plan` may be filled in even after a failure. */
typedef struct reel_error *reel_inspect_fn(const struct reel_arguments *arguments, struct reel_recorder_plan *plan);

/** All is borrowed. */
struct reel_config_source {
	const char *path;
	const char *base;	  // In place of the file's; or NULL.
	reel_inspect_fn *inspect; // NULL if only the base is wanted, so that other problems do not matter.
	const struct reel_observer *observer;
};

/** Appends the file's bytes. It follows no link that another user could have planted. */
struct reel_error *reel_config_read(const char *path, struct reel_buffer *content);
/** Problems are given as "PATH:LINE: ...". The error is the first; the observer hears of the others. */
struct reel_error *reel_config_parse(const struct reel_config_source *source, struct reel_bytes content,
				     struct reel_config *config);
