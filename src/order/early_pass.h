/*
 * A pass over samples that runs along with the scan, so that the input is read once. It names them from a timeline of
 * the first few blocks, which hold most task records. Samples of other tasks are left for when the scan is over.
 * If a task record elsewhere changes a task of that timeline, what the pass did is void.
 */
#pragma once

#include "order/pass.h"
#include "order/survey.h"

/** Zeroed but for `run`, whose stages must all be parallel. */
struct reel_early_pass {
	struct reel_run *run;	     // Borrowed.
	struct reel_tasks *timeline; // Owned once the scan is over; until then the part has it.
	struct reel_steady_tasks steady;
	struct reel_sample_taker taker; // Runs the stages on the samples of those, on any thread.
	struct reel_table awaited;	// The positions of the timeline's records, until the scan meets them.
	bool is_void;			// Set atomically.
};

/** Makes the part's timeline of the task records that it has collected so far. */
struct reel_error *reel_early_pass_start(struct reel_early_pass *early, struct reel_part *part);
/** For each task record that the scan finds, one at a time. */
void reel_early_pass_check(struct reel_early_pass *early, const struct reel_part *part,
			   const struct reel_record *record);
/** After the scan: runs the stages on the samples that were left. Fails with REEL_ERR_REPEAT if the pass is void. */
struct reel_error *reel_early_pass_finish(struct reel_early_pass *early);
void reel_early_pass_release(struct reel_early_pass *early);

static inline void reel_early_pass_abandon(struct reel_early_pass *early)
{
	__atomic_store_n(&early->is_void, true, __ATOMIC_RELAXED);
}

static inline bool reel_early_pass_goes_on(const struct reel_early_pass *early)
{
	return early && !__atomic_load_n(&early->is_void, __ATOMIC_RELAXED);
}
