/* Processes and threads as /proc shows them. */
#pragma once

#include "os/pseudo.h"

struct reel_proc_task {
	char name[64];
	char state;
	uint32_t parent_pid, thread_count;
	uint32_t cpu; // That it last ran on.
	uint64_t start_ticks;
};

/** A zeroed list is empty. */
struct reel_proc_ids {
	REEL_VEC(uint32_t) list; // Ascending.
};

/** False if the thread is gone. */
bool reel_proc_task(uint32_t pid, uint32_t tid, struct reel_proc_task *task);
/** The process of a thread; 0 if it is gone. */
uint32_t reel_proc_process_of(uint32_t tid);
/** A thread's id in its own pid namespace, which is the one that its memory and file names have. 0 if it is gone. */
uint32_t reel_proc_inner_id(uint32_t tid);
/** Both replace the list, and give false when memory runs out. */
bool reel_proc_processes(struct reel_proc_ids *pids);
bool reel_proc_threads(uint32_t pid, struct reel_proc_ids *tids);
void reel_proc_ids_release(struct reel_proc_ids *ids);
/** The present, in the unit of start_ticks. */
uint64_t reel_proc_ticks(void);
