/* The steps of a scan that a stream takes again and again. Private to src/order. */
#pragma once

#include "order/stretch.h"

/** Scans what the lone part's feed has brought since the last call. */
struct reel_error *reel_scan_arrivals(struct reel_recording *recording);
/** Moves the task records up to and including `time` into the part's timeline. */
struct reel_error *reel_scan_apply_changes(struct reel_part *part, uint64_t time);
void reel_part_index_free(struct reel_part_index *index);
