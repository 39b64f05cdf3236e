/*
 * Chunks from any number of rings in, sorted batches out, behind a watermark. One thread uses it.
 * At equal times, samples precede task records; otherwise the chunks' sequence and the order within them decide.
 */
#pragma once

#include "order/batch.h"
#include "order/chunk.h"

struct reel_live;

/** Borrows the meta. NULL when memory runs out. */
struct reel_live *reel_live_new(const struct reel_meta *meta);
void reel_live_free(struct reel_live *live);
REEL_DEFINE_AUTO(reel_live)

/** Holds the chunk until its records have been given out. It is not read before its first time is due. */
struct reel_error *reel_live_add(struct reel_live *live, struct reel_chunk *chunk);
/**
 * The next batch of records before `watermark`, small enough for the cache; NULL when there are no more. It is lent
 * until the next call, and may be changed. Keys get ascending positions.
 */
struct reel_error *reel_live_next(struct reel_live *live, uint64_t watermark, struct reel_batch **batch);

/** Records that were added behind an earlier watermark. They come first in the next batch. */
uint64_t reel_live_late(const struct reel_live *live);
/** Records that were left out because they are malformed, or of no event. */
uint64_t reel_live_damaged(const struct reel_live *live);
