/* What a recorder does with its records. Zeroed settings keep nothing, and only feed the live stages. */
#pragma once

#include "base/arith.h"
#include "base/observer.h"

#define REEL_STAGE_INTERVAL REEL_MS(100) // Between passes over the rings, where something watches the records.
#define REEL_DEFAULT_BUDGET REEL_MIB(256)
#define REEL_MIN_BUDGET REEL_KIB(256)
#define REEL_DEFAULT_HOOK_TIMEOUT REEL_SECONDS(60)

/** Applies to the files named OUTPUT.YYYYMMDDhhmmssCC that we wrote, in any run. 0 is no limit. */
struct reel_retention_rules {
	uint64_t max_files, max_bytes, max_age;
};

struct reel_recorder_settings {
	const char *output;   // A path, "-" for standard output, or NULL for none.
	unsigned compression; // A zstd level for the files and the window, or 0.
	bool directory;	      // Files take perf's directory form.

	uint64_t window; // Nanoseconds to keep; UINT64_MAX for all that fits the budget; 0 writes files instead.
	uint64_t budget; // Bytes for the window, or for what waits for a slow disk. 0: the default.
	bool compresses_when_tight; // Without `compression`, a window in memory is compressed once the budget gets
				    // tight.
	bool no_final_snapshot;
	bool paths_are_given; // Each snapshot is asked for with a path, so nothing is ever written to `output`.
	const char *spool;    // A directory that holds the window, or NULL.

	uint64_t switch_size; // The most bytes in a file or a snapshot, or 0.
	uint64_t switch_time; // Nanoseconds between files or snapshots, or 0.
	bool timestamp_names; // The last file gets a timestamp too.
	struct reel_retention_rules retention;
	const char *keep_if;   // A shell command that judges each timestamped file, or NULL.
	uint64_t hook_timeout; // For keep_if. 0: the default.

	const char *threads; // How rings are shared among draining threads, as in --threads. NULL: one thread.
	uint64_t interval;   // The longest time between two passes over the rings. 0: the default.
	uint64_t slack;	     // How far the watermark stays behind a pass. 0: the default.
	uint64_t delay;	     // Events stay off this long; UINT64_MAX: until they are enabled.
	uint64_t duration;   // Stop after this long, or 0.

	unsigned realtime_priority; // Of the draining threads, or 0.

	bool no_keeper; // The records name no files of this machine.
	bool no_buildid_cache;
	const char *buildid_dir;      // NULL: perf's.
	uint64_t buildid_cache_limit; // 0: the default.
	const struct reel_observer *observer;
};
