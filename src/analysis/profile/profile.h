/*
 * Where the time went: a recording's samples, summed into rows. Each thread sums the samples that it is given, in any
 * order, into its own table, keyed by event, task label and code label or stack. The tables are merged and the rows
 * sorted at the end.
 */
#pragma once

#include "analysis/profile/profile_rows.h"
#include "query/query.h"

/** The result is the same on any number of threads. */
struct reel_error *reel_profile_build(struct reel_query *query, struct reel_symbols *symbols,
				      const struct reel_profile_options *options, struct reel_profile **out);
void reel_profile_free(struct reel_profile *profile);
REEL_DEFINE_AUTO(reel_profile)

/** The cost by which rows are sorted. */
static inline struct reel_cost reel_row_cost(const struct reel_profile *profile, const struct reel_profile_row *row)
{
	return profile->options.children ? row->inclusive : row->own;
}

/** In percent of the event's period, or of its samples if it has no period. */
static inline double reel_cost_percent(struct reel_cost cost, struct reel_cost total)
{
	if (total.period)
		return 100.0 * (double)cost.period / (double)total.period;
	return total.samples ? 100.0 * (double)cost.samples / (double)total.samples : 0;
}
