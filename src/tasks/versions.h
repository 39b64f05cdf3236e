/*
 * Inside struct reel_tasks. Threads are kept by tid and address spaces by pid, each as a list of versions in key order.
 * A sample carries both ids, so the two are looked up apart, and a lost FORK cannot tie a thread to the wrong process.
 */
#pragma once

#include "base/intern.h"
#include "tasks/tasks.h"

struct thread_version {
	struct reel_key from; // First, as in every kind of version.
	struct reel_key born;
	const char *comm; // Interned in HISTORY mode, owned otherwise.
	uint32_t pid, parent_pid, parent_tid;
	bool exited;
};

struct thread {
	REEL_VEC(struct thread_version) versions;
};

struct space_version {
	struct reel_key from;
	struct reel_maps *maps; // Counted.
	uint32_t program;
};

struct space {
	REEL_VEC(struct space_version) versions;
	size_t thread_count; // Of the threads whose latest version has this pid.
};

struct departure {
	uint64_t time;
	uint32_t tid;
};

struct reel_tasks {
	bool keeps_history, ignores_times;
	uint64_t version;
	struct reel_table threads, spaces; // Their values are owned.
	struct space kernel;
	struct reel_table images;
	struct reel_intern names;
	REEL_VEC(struct departure) departures; // In PRESENT mode; oldest first.
};

/* A stream can deliver a record late. It then takes effect where the versions have got to. */
static inline struct reel_key not_before(struct reel_key key, const struct reel_key *previous)
{
	return previous && reel_key_before(key, *previous) ? *previous : key;
}
