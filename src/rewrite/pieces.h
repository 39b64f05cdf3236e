/* For a rewrite: a span that crosses the edge of a file is stored in pieces. A split makes them; a merge joins them. */
#pragma once

#include "rewrite/rewrite_plan.h"

/** Zeroed, it neither joins nor splits. */
struct reel_pieces {
	struct reel_table joins; // From a piece's identity to the start that it takes over, or to a mark to drop it.

	uint64_t origin, interval;
	REEL_VEC(struct reel_crossing) crossings; // By start; those before `first_waiting` may reach the next edge.
	size_t first_live, first_waiting;
	struct reel_arena bytes;
};

/** Whether some input has a span event. */
bool reel_pieces_possible(const struct reel_recording *recording);

/** Runs a pass to find the pieces that touch. */
struct reel_error *reel_pieces_find_joins(struct reel_pieces *pieces, struct reel_query *query);
/** For all threads at once: drops each such piece but the last, which then stands for them all. */
struct reel_error *reel_pieces_join(const struct reel_pieces *pieces, struct reel_batch *batch);

/**
 * Runs a pass to find the spans that begin before an edge and whose sample lies after it. Edges lie at whole
 * multiples of `interval` after `origin`. `convert` turns the query's records into the output's.
 */
struct reel_error *reel_pieces_find_crossings(struct reel_pieces *pieces, struct reel_query *query,
					      struct reel_stage convert, uint64_t origin, uint64_t interval);
/** The first edge from `edge` on that a span crosses, or else the last that is not after `time`. */
uint64_t reel_pieces_next_edge(const struct reel_pieces *pieces, uint64_t edge, uint64_t time);
/** Gives the slicer the part before `edge` of each span that crosses it. Edges come in ascending order. */
struct reel_error *reel_pieces_add_before(struct reel_pieces *pieces, uint64_t edge, struct reel_slicer *slicer);

void reel_pieces_release(struct reel_pieces *pieces);
