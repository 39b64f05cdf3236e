/* Tells records from other bytes: to enter a run of records midway, and to go on after damage. */
#pragma once

#include "format/record.h"

/** These look at most this far past the place in question. With less at hand, the data is taken to end there. */
#define REEL_RESYNC_LOOKAHEAD REEL_KIB(256)
/** No writer is known to use a record type above this. */
#define REEL_LARGEST_RECORD_TYPE (UINT32_C(1) << 18)

/** The first offset below `limit` where a convincing run of records starts; `limit` if there is none. */
size_t reel_resync(const struct reel_meta *meta, struct reel_bytes bytes, size_t limit);
/** Whether `bytes` start with something like a record header, or are too few to tell. */
bool reel_header_is_sane(const struct reel_meta *meta, struct reel_bytes bytes);
/** For a record that damage follows: whether the damage seems to have begun inside it. `near` is a recent time or 0. */
bool reel_record_seems_harmed(const struct reel_record *record, uint64_t near);
