/* Picks the longest waits that are not waits for work, in one pass that keeps no history. */
#pragma once

#include "analysis/critical_path/targets.h"

/** If the recording has no stall, it gives the longest waits of any kind. */
struct reel_error *reel_find_stalls(struct reel_history_reader *reader, const struct reel_query *query, size_t worst,
				    struct reel_targets *targets);
