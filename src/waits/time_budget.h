/* Holds some work to a share of one CPU, while it allows a burst. */
#pragma once

#include "base/units.h"

/** Set the share, and zero the rest. */
struct reel_time_budget {
	unsigned percent;
	uint64_t paid_until; // On the monotonic clock: when the share will have covered all that was spent.
};

/** What was spent and is not covered yet. The caller chooses the burst, by how much of this it allows. */
static inline uint64_t reel_time_budget_debt(const struct reel_time_budget *budget)
{
	return reel_sub_saturating(budget->paid_until, reel_clock_now(CLOCK_MONOTONIC)) / 100 * budget->percent;
}

static inline void reel_time_budget_spend(struct reel_time_budget *budget, uint64_t time)
{
	uint64_t now = reel_clock_now(CLOCK_MONOTONIC);
	budget->paid_until = REEL_MAX(budget->paid_until, now) + time * 100 / budget->percent;
}
