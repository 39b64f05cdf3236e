/*
 * Keeps what a recorder's samples will need for their names. When a file is mapped, the keeper opens it, writes its
 * build id into the map record, and holds the descriptor for as long as an unsaved record can name the file. Its own
 * thread copies files that could be written over, and watches perf maps grow. Once a recording is saved, the files that
 * it uses go into perf's build-id cache, where they stay for as long as the recording does. Any thread may make any
 * call, and none waits long for a mount that hangs.
 */
#pragma once

#include "base/observer.h"
#include "tasks/usage.h"

#define REEL_KEEPER_DEFAULT_CACHE_LIMIT (UINT64_C(2) << 30)

struct reel_keeper_options {
	const char *buildid_dir; // Borrowed. NULL: $PERF_BUILDID_DIR, else ~/.debug.
	uint64_t cache_limit;	 // On the bytes that perfreel has put there. 0: the default.
	bool no_cache;		 // Only identify files: hold none and copy none.
	clockid_t clock;	 // Of the records.
};

struct reel_keeper;

struct reel_error *reel_keeper_new(const struct reel_keeper_options *options, const struct reel_observer *observer,
				   struct reel_keeper **keeper);
void reel_keeper_free(struct reel_keeper *keeper);
REEL_DEFINE_AUTO(reel_keeper)

/**
 * Takes each record that is not a sample, the synthesized ones too, in any order but as soon as it arrives, and before
 * anything else uses it. `bytes` is record->data, writable: an MMAP2 that lacks a build id is given one in place.
 * It opens the file, so keep it off the threads that drain samples.
 */
void reel_keeper_see(struct reel_keeper *keeper, const struct reel_record *record, uint8_t *bytes);
/**
 * Call this every second or so. It lets go of each file that `tasks` no longer maps, once no record from its time can
 * still be saved: `oldest` is the time of the oldest record that reel_keeper_save has yet to see.
 */
void reel_keeper_sweep(struct reel_keeper *keeper, const struct reel_tasks *tasks, uint64_t oldest);
/**
 * Caches the binaries, vdso, kallsyms and JIT files that the samples of the recording at `path` need. It reads the
 * recording if `usage` is not known. This waits for the disk. A failure costs only names, so it becomes a note.
 */
void reel_keeper_save(struct reel_keeper *keeper, const char *path, const struct reel_meta *meta,
		      const struct reel_usage *usage);
