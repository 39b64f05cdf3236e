/* Sums by event, task and stack, with no regard to time. */
#pragma once

#include "analysis/thread_groups.h"
#include "analysis/time_sums.h"

/** A zeroed tally is empty. */
struct reel_tally_table {
	struct reel_stacks stacks;
	struct reel_thread_groups groups;
	/* By ascending key, whose series is an event kind. `entered` counts samples. */
	REEL_VEC(struct reel_time_sum) sums;
	struct reel_range range; // Of the samples with real times; zeroed if there are none.
};

/** `only` is one event, or NULL for all. */
struct reel_error *reel_tally_table_fill(struct reel_tally_table *table, struct reel_query *query,
					 struct reel_symbols *symbols, const struct reel_event *only);
void reel_tally_table_release(struct reel_tally_table *table);
