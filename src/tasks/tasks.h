/*
 * Which name and maps a thread had at a given moment. FORK, COMM, MMAP, KSYMBOL and EXIT records are applied in order,
 * and each makes a new version of a thread or of an address space. Readers of a file keep every version, and a recorder
 * only the latest. Address spaces are immutable trees that share their nodes (tasks/maps.h), so a fork copies nothing.
 */
#pragma once

#include "tasks/maps.h"

enum reel_tasks_mode {
	REEL_TASKS_PRESENT, // Only the latest state, whatever moment is asked for. Memory follows the living tasks.
	REEL_TASKS_HISTORY, // Every version. Names, maps and images stay in place until the whole is freed.
};

/** While no record is being applied, any number of threads may look things up. */
struct reel_tasks;

struct reel_tasks *reel_tasks_new(enum reel_tasks_mode mode);
void reel_tasks_free(struct reel_tasks *tasks);
REEL_DEFINE_AUTO(reel_tasks)

/** For a recording whose task records have no time: from now on only positions count, and set the records' order. */
void reel_tasks_ignore_times(struct reel_tasks *tasks);
/** Records must come in key order. Those that change no task, or are malformed, are passed over. */
struct reel_error *reel_tasks_apply(struct reel_tasks *tasks, const struct reel_record *record);
/** In PRESENT mode, forgets the tasks that exited before `time`. Samples can follow an EXIT, so leave a margin. */
void reel_tasks_forget(struct reel_tasks *tasks, uint64_t time);

/** The address of a counter that grows with every change, so that a cache can tell when it is stale. */
const uint64_t *reel_tasks_version(const struct reel_tasks *tasks);

/** A thread at one moment. In PRESENT mode its pointers last until the next change. */
struct reel_task {
	uint32_t pid, tid;
	uint32_t parent_pid, parent_tid; // REEL_NO_ID if its FORK was not seen.
	const char *comm;		 // NULL if not known. In HISTORY mode, equal names are one pointer.
	const struct reel_maps *maps;	 // Of its process.
	struct reel_key born;		 // The first record about it: this tells apart the users of one tid.
	uint32_t program;		 // Grows with each fork or exec that gives its pid a new program.
	bool exited;
	struct reel_key from, until; // All of the above holds for from <= key < until, given the records so far.
};

/** Never fails: what is not known is left empty. `pid` may be REEL_NO_ID. */
void reel_tasks_find(const struct reel_tasks *tasks, uint32_t pid, uint32_t tid, struct reel_key key,
		     struct reel_task *task);
/** The kernel's image, modules and generated functions. `from` and `until` may be NULL. */
const struct reel_maps *reel_tasks_kernel(const struct reel_tasks *tasks, struct reel_key key, struct reel_key *from,
					  struct reel_key *until);
/** Steps through every thread's latest state, in no fixed order, from *position = 0 until false. */
bool reel_tasks_next(const struct reel_tasks *tasks, size_t *position, struct reel_task *task);
/** Steps through the images likewise, until NULL. */
const struct reel_image *reel_tasks_next_image(const struct reel_tasks *tasks, size_t *position);
size_t reel_tasks_thread_count(const struct reel_tasks *tasks);
