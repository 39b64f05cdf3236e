/* Deferred call chains: the user frames of a sample come in a later record, which a cookie ties to it. */
#pragma once

#include "order/batch.h"
#include "store/source.h"

struct reel_deferred_chain {
	uint64_t name; // Made of the thread and the cookie.
	uint64_t time;
	uint64_t position : 48, size : 16; // In the source.
};

struct reel_deferred {
	REEL_VEC(struct reel_deferred_chain) chains;
};

/** Remembers where a CALLCHAIN_DEFERRED record lies. False when memory runs out. */
bool reel_deferred_add(struct reel_deferred *deferred, const struct reel_record *record, uint64_t position);
/** Call this between adding and stitching. */
void reel_deferred_sort(struct reel_deferred *deferred);
/** If the sample waits for user frames, points it at a copy in `arena` that has them, or else just no cookie. */
struct reel_error *reel_deferred_stitch(const struct reel_deferred *deferred, const struct reel_source *source,
					struct reel_source_cache *cache, struct reel_arena *arena,
					struct reel_record *record);
