/* Copies what cannot be read at random (a pipe, or perf's zstd stream) into a spilled segment, as plain records. */
#pragma once

#include "store/input.h"
#include "store/tape.h"

struct reel_feed;

/** Adds an empty segment for the input's newest file, and makes this its source's feed. Takes over the tape. */
struct reel_error *reel_feed_start(struct reel_input *input, struct reel_tape *tape,
				   const struct reel_observer *observer);

#define REEL_FEED_ALL UINT64_MAX

/**
 * Moves about `enough` more bytes. With REEL_FEED_ALL it goes on to the end. Otherwise it waits for the first bytes,
 * and then for `patience` ms at most. At the end, the source's feed becomes NULL.
 */
struct reel_error *reel_feed_advance(struct reel_input *input, uint64_t enough, int patience);
void reel_feed_free(struct reel_feed *feed);
