/*
 * For a recording so shuffled that most stretches reach most buckets. One pass sorts large pieces of it into a spill,
 * each record behind its key. Those pieces are then ordered like the rings of any recording.
 */
#pragma once

#include "order/pass.h"

/** Runs the stretches in the gathering's order, after a presort if they need one. */
struct reel_error *reel_run_stretches(struct reel_run *run);
