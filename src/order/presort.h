/*
 * For a recording so shuffled that most stretches reach most buckets. One pass sorts large pieces of it into a spill,
 * each record behind its key. Those pieces are then ordered like the rings of any recording. Private to src/order.
 */
#pragma once

#include "order/stretch.h"

/** Sets `sorted` and `in_sorted` in the recording's index. */
struct reel_error *reel_presort(struct reel_recording *recording);
