/* Orders the cases of any number of recordings, and groups them by their main cause. */
#pragma once

#include "analysis/critical_path/explanation.h"

/** Sorts the cases from `first` on, deadlocks first and then the longest, and keeps `limit` of them. */
void reel_cases_keep_worst(struct reel_explanation *explanation, size_t first, size_t limit);
/** Drops the cases of recordings that no trigger saved, unless no others remain. */
void reel_cases_prefer_triggered(struct reel_explanation *explanation);
/** Of a case that overlapping snapshots share, keeps the most complete. */
void reel_cases_drop_repeats(struct reel_explanation *explanation);
/** The cases must be sorted, and stay in place afterwards. False when memory runs out. */
bool reel_cases_group(struct reel_explanation *explanation);
