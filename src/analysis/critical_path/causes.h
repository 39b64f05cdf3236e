/* Splits each pool of a tally into a few causes, by the program's own functions. */
#pragma once

#include "analysis/critical_path/tally.h"

/** Fills in the case's causes and its main cause. The first cause is one of the largest pool's. */
void reel_causes_take(struct reel_cause_tally *tally, struct reel_explained_case *item);
