/* Shares numbered jobs between threads. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "base/error.h"

#define REEL_MAX_THREADS 1024

/** The CPUs that this process may run on. */
unsigned reel_usable_cpus(void);
/** pthread_create with all signals blocked in the new thread, so that they keep reaching the caller's threads. */
struct reel_error *reel_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

struct reel_job {
	size_t number;		// Jobs start in ascending order.
	unsigned thread;	// Below the thread count; for per-thread state.
	struct reel_crew *crew; // Borrowed.
};

typedef struct reel_error *reel_job_fn(void *context, const struct reel_job *job);

/** Runs jobs 0 to count - 1 on up to `threads` threads, the caller's among them. Stops at the first error. */
struct reel_error *reel_parallel_run(unsigned threads, size_t count, reel_job_fn *run, void *context);

#define REEL_MAX_GATES 16

/**
 * Waits until every earlier job has left `gate`: between enter and leave, jobs run alone and in order.
 * If one job passes a gate, all must. Fails only because another job did; return that error as any other.
 */
struct reel_error *reel_job_enter(const struct reel_job *job, unsigned gate);
void reel_job_leave(const struct reel_job *job, unsigned gate);
