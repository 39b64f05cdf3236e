/* Counts records. While counting, a tally with no times has first_time UINT64_MAX. */
#pragma once

#include "format/sample.h"
#include "order/recording.h"

#define REEL_EMPTY_TALLY ((struct reel_tally){ .first_time = UINT64_MAX })

/** Empties the totals, with room for that many events. False when memory runs out. */
bool reel_totals_start(struct reel_totals *totals, size_t event_count);
/** False when memory runs out. */
bool reel_totals_count(struct reel_totals *totals, const struct reel_record *record);
/** Adds counted totals to finished ones, whose tallies have first_time 0 if they have no times. */
bool reel_totals_merge(struct reel_totals *finished, const struct reel_totals *counted);
void reel_totals_release(struct reel_totals *totals);

/** The time is a real one. */
REEL_INLINE void reel_tally_add(struct reel_tally *tally, uint64_t time, uint64_t period)
{
	tally->samples++;
	tally->period += period;
	if (REEL_UNLIKELY(time < tally->first_time))
		tally->first_time = time;
	tally->last_time = REEL_MAX(tally->last_time, time);
}
