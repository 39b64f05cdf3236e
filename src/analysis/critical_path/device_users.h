/* Who else kept a device busy while a case waited for it, from the recording's block requests. */
#pragma once

#include "analysis/critical_path/tally.h"

/** For the explanation's cases from `first` on. Without block events, their disk causes are marked as lacking them. */
struct reel_error *reel_find_device_users(struct reel_cause_tally *tally, size_t first);
