/* Walks a thread's history backward, and gives each nanosecond to one cause. */
#pragma once

#include "analysis/critical_path/tally.h"

void reel_walk_thread(struct reel_cause_tally *tally, uint32_t thread, struct reel_range range);
