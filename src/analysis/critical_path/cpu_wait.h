/* Who or what kept a runnable thread off the CPU. */
#pragma once

#include "analysis/critical_path/tally.h"

/** Attributes `range`, which lies within hop->wait. */
void reel_cpu_wait_attribute(struct reel_cause_tally *tally, const struct reel_hop *hop, struct reel_range range);
