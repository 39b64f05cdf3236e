/* The thread reel-waits, and the one job at a time that the recorder's thread gives it. */
#pragma once

#include <stdatomic.h>

#include "os/work_queue.h"
#include "waits/throttle_watch.h"
#include "waits/time_budget.h"
#include "waits/wait_reader.h"

/** Zero it first. All from `requests` on is the worker's while it is busy. */
struct reel_wait_worker {
	struct reel_recorder *recorder; // Borrowed.
	struct reel_worker thread;
	struct reel_work work;
	atomic_bool is_busy, is_stopping;
	struct reel_work_queue done; // It is woken at the end of a job that is_awaited.

	REEL_VEC(struct reel_wait_request) requests;
	REEL_VEC(uint32_t) active_pids;	 // Whose throttling is to be polled.
	bool is_awaited;		 // Such a job is free of the budget.
	struct reel_time_budget budget;	 // A job ends where this runs out.
	struct reel_wait_reader *reader; // Owned.
	struct reel_throttle_watch throttling;
};

struct reel_error *reel_wait_worker_start(struct reel_wait_worker *worker,
					  const struct reel_wait_reader_options *options);
/** Starts the job. With a `patience` above 0, waits for its end for at most so long. */
void reel_wait_worker_post(struct reel_wait_worker *worker, uint64_t patience);
/** Empties the job, and drops its maps. The worker must not be busy. */
void reel_wait_worker_clear(struct reel_wait_worker *worker);
/** Cuts the job short, and ends the thread. It can be called again. */
void reel_wait_worker_stop(struct reel_wait_worker *worker);
void reel_wait_worker_release(struct reel_wait_worker *worker);
