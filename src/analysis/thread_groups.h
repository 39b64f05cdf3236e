/*
 * Numbers the threads that rows name, and groups them into tasks: the threads of one process that have one name, or
 * else single threads. The least busy processes can be folded into one task. A zeroed set is empty.
 */
#pragma once

#include "analysis/rows.h"

/** The task of the folded processes. */
#define REEL_OTHER_TASK 0
#define REEL_RECENT_THREADS 8192

struct reel_thread_group {
	uint32_t pid;
	uint32_t name; // Among `names`.
	uint32_t rank; // Of its process.
	uint32_t tid;  // REEL_NO_ID if it stands for all threads of that name that have no task of their own.
};

struct reel_grouped_thread {
	const char *comm; // Borrowed; the latest.
	uint32_t pid, tid;
	uint32_t task;
	uint32_t number; // Its place among the threads.
};

struct reel_thread_groups {
	const struct reel_table *ranks; // Borrowed; see reel_first_pass. Only folding needs it.
	uint32_t threads_apart;		// So many of the first threads have tasks of their own.
	REEL_VEC(struct reel_thread_group) tasks;
	REEL_VEC(struct reel_grouped_thread) threads;
	struct reel_numbers folding; // By task: itself, or REEL_OTHER_TASK.
	uint32_t first_folded;	     // One more than the first rank that is folded; 0 if none is.
	struct reel_intern names;
	struct reel_table by_tid, by_name, by_thread; // To numbers plus one.
	struct reel_grouped_thread *recent;	      // Owned; copies, by the low bits of their tids.
	struct reel_table process_names;	      // By pid, among `names`.
};

struct reel_grouped_thread *reel_thread_groups_enter(struct reel_thread_groups *groups,
						     const struct reel_recording *recording,
						     const struct reel_row *row);

REEL_INLINE void reel_thread_groups_prefetch(const struct reel_thread_groups *groups, const struct reel_row *row)
{
	if (REEL_LIKELY(groups->recent))
		__builtin_prefetch(&groups->recent[row->tid % REEL_RECENT_THREADS]);
}

/** NULL when memory runs out. The pointer lasts until the next call. */
REEL_INLINE struct reel_grouped_thread *reel_thread_groups_find(struct reel_thread_groups *groups,
								const struct reel_recording *recording,
								const struct reel_row *row)
{
	if (REEL_LIKELY(groups->recent)) {
		struct reel_grouped_thread *thread = &groups->recent[row->tid % REEL_RECENT_THREADS];
		if (REEL_LIKELY(thread->comm == row->comm && thread->tid == row->tid && thread->pid == row->pid))
			return thread;
	}
	return reel_thread_groups_enter(groups, recording, row);
}

/** Keeps only that many processes apart, and the idle task. False if that changes no task so far. */
bool reel_thread_groups_fold(struct reel_thread_groups *groups, uint32_t processes);
size_t reel_thread_groups_folded_count(const struct reel_thread_groups *groups);

static inline const char *reel_thread_groups_task_name(const struct reel_thread_groups *groups, uint32_t task)
{
	return reel_intern_text(&groups->names, groups->tasks.items[task].name);
}

/** The latest name of the process's main thread, or else of one of its threads. */
const char *reel_thread_groups_process_name(const struct reel_thread_groups *groups, uint32_t task);
void reel_thread_groups_release(struct reel_thread_groups *groups);
