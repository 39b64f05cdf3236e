/*
 * Files that perf record --switch-output wrote in a row. perf neither restates its workload's children in the next
 * file nor starts counter values again, so each file makes sense only after the one before it.
 */
#pragma once

#include "order/stretch.h"

/** After the scan: builds each part's timeline. One that continues another starts with that one's living tasks. */
struct reel_error *reel_rotation_build_timelines(struct reel_recording *recording);

/** The number of the part at which this part's counter values started. */
static inline uint32_t reel_rotation_first(const struct reel_recording *recording, uint32_t number)
{
	const struct reel_part *first = recording->parts.items[number].index->first_of_rotation;
	return first ? (uint32_t)(first - recording->parts.items) : number;
}
