#include "analysis/overview/overview_state.h"

/** The final number of cells is estimated once they have used one part in this many of their budget. */
enum { PROJECTION_START = 16 };

/** The steps of coarsening. They reduce time buckets and separate processes in turn, so that neither goes entirely. */
static const struct coarseness {
	size_t buckets;
	uint32_t processes;
} steps[] = { { 1024, UINT32_MAX }, { 512, 256 }, { 256, 32 }, { 128, 8 }, { 64, 2 }, { 16, 0 } };

bool reel_overview_coarsen_time(struct reel_overview *overview, unsigned shift)
{
	overview->shift += shift;
	return reel_time_sums_coarsen(&overview->cells, shift, NULL);
}

/** Buckets fill one after another, so those so far tell what all will need. Coarsening early costs much less. */
static bool has_too_many(const struct reel_overview *overview)
{
	const double margin = 2;
	size_t count = overview->cells.count, budget = overview->options.cells;
	if (count > budget || count < budget / PROJECTION_START)
		return count > budget;
	double share_seen = (double)overview->samples_seen / (double)overview->first_pass.samples;
	return overview->samples_seen && overview->cells.bucket_count > PROJECTION_START * 4 &&
	       (double)count > margin * share_seen * (double)budget;
}

bool reel_overview_fit_cells(struct reel_overview *overview)
{
	struct reel_time_sums *cells = &overview->cells;
	while (has_too_many(overview) && overview->coarsened < REEL_COUNT(steps)) {
		const struct coarseness *step = &steps[overview->coarsened];
		if (cells->bucket_count > step->buckets) {
			if (!reel_overview_coarsen_time(overview, 1))
				return false;
			continue;
		}
		overview->coarsened++;
		if (step->processes != UINT32_MAX && reel_thread_groups_fold(&overview->groups, step->processes) &&
		    !reel_time_sums_coarsen(cells, 0, overview->groups.folding.items))
			return false;
	}
	return true;
}
