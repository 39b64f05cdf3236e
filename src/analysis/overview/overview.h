/*
 * All that the page shows of a recording, gathered in one pass and in bounded space. A first pass finds the range and
 * ranks the processes. Rows are then added on one thread, to sums by time, task and stack, and to a lane for each
 * thread. Every sum is exact: to fit its budgets, the overview gives up resolution in time and between processes, never
 * samples. Times count from first_pass.range.start.
 */
#pragma once

#include "analysis/overview/overview_state.h"

/** `overview` is zeroed, and must not move afterwards. It borrows from the query and the symbols. */
struct reel_error *reel_overview_gather(struct reel_overview *overview, struct reel_query *query,
					struct reel_symbols *symbols, const struct reel_overview_options *options);
/** Coarsens the cells and the lanes until they meet the budgets in overview->options, as far as that can be done. */
struct reel_error *reel_overview_fit(struct reel_overview *overview);
void reel_overview_release(struct reel_overview *overview);
