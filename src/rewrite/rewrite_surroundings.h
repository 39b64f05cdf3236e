/*
 * For a rewrite: finds the surroundings of a cut (format/surroundings.h). It reads outwards from the cut, in growing
 * steps, until every living thread has been seen to switch. If one never does, or if the recording has tracepoints
 * besides the scheduler's, it reads everything.
 */
#pragma once

#include "query/query.h"
#include "rewrite/outer_records.h"
#include "sched/losses.h"
#include "slice/slice.h"
#include "spans/span_edges.h"

/** Zeroed, it has none, and the calls after the first do nothing. */
struct reel_rewrite_surroundings {
	struct reel_query *query; // Borrowed; NULL if there are none.
	struct reel_span_edges edges;
	struct reel_surroundings found; // Without its records.
	struct reel_outer_records sides[2];
	struct reel_batch records[2]; // Before and after.
	struct reel_sched_losses losses;
};

/** May scan the recording again, which replaces its timelines. */
struct reel_error *reel_rewrite_surroundings_find(struct reel_rewrite_surroundings *around, struct reel_query *query);
/** Gives the output its feature. `convert` turns the recording's records into the output's. */
struct reel_error *reel_rewrite_surroundings_store(const struct reel_rewrite_surroundings *around,
						   struct reel_stage convert, struct reel_meta *meta);
/** Has the slicer restate, at the cut's start, each thread that may be waiting then. */
struct reel_error *reel_rewrite_surroundings_describe(const struct reel_rewrite_surroundings *around,
						      struct reel_slicer *slicer);
void reel_rewrite_surroundings_release(struct reel_rewrite_surroundings *around);
