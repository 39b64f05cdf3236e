/* Snapshots of one recorder, and cuts and copies of one file, can overlap. This stage lets each of their records pass
 * once. */
#pragma once

#include "order/recording.h"

struct reel_overlap;

/** Sets *overlap to NULL if no two inputs come from one recorder and overlap in time. Needs no scan. */
struct reel_error *reel_overlap_new(const struct reel_recording *recording, struct reel_overlap **overlap);
/** Starts afresh, adds the stage, and turns REEL_ORDER_ANY into time order. It goes before all other stages. */
void reel_overlap_join(struct reel_overlap *overlap, struct reel_pass *pass);
void reel_overlap_free(struct reel_overlap *overlap);
REEL_DEFINE_AUTO(reel_overlap)
