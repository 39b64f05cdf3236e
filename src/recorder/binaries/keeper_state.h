/* Inside struct reel_keeper. */
#pragma once

#include <pthread.h>

#include "base/observer.h"
#include "elf/elf_file.h"
#include "recorder/binaries/jit_watch.h"

/** A file had this identity from `since` to `until`, on the records' clock. */
struct reel_examined_file {
	uint64_t key; // A digest of its path and inode.
	uint64_t since, until;
	struct reel_file_identity identity;
};

#define REEL_EXAMINED_FILES 256

struct reel_keeper {
	uint64_t cache_limit;
	const struct reel_observer *observer; // Borrowed.
	char *cache;			      // Owned; NULL if nothing is cached.
	struct reel_elf *vdso;		      // Owned; or NULL.
	pthread_t thread;		      // Copies files early, and watches perf maps grow.
	bool has_thread;
	struct reel_timed_caller caller; // For files whose mount may hang.

	pthread_mutex_t lock; // Guards the next group. No file is copied under it.
	pthread_cond_t work;
	struct reel_open_files files;
	struct reel_jit_watch watch;
	struct reel_examined_file examined[REEL_EXAMINED_FILES]; // By key. Records come in batches that repeat files.
	bool is_stopping;

	pthread_mutex_t saving; // Guards the rest: one recording is saved at a time.
	uint64_t saved;		// Recordings so far.
	uint64_t complained_at;
	bool told_of_removal, told_of_excess;
};
