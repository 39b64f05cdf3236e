/* Bytes that are written once and read many times: in memory up to a cap shared by all spills, then in a file. */
#pragma once

#include "base/error.h"

/** Any number of threads may read while none appends. */
struct reel_spill;

struct reel_spill *reel_spill_new(void);
void reel_spill_free(struct reel_spill *spill);
REEL_DEFINE_AUTO(reel_spill)

uint64_t reel_spill_size(const struct reel_spill *spill);
struct reel_error *reel_spill_append(struct reel_spill *spill, const void *data, size_t size);
struct reel_error *reel_spill_read(const struct reel_spill *spill, uint64_t offset, void *data, size_t size);
/** Gives back the memory and disk of the bytes before `offset`, which will not be read again. */
void reel_spill_discard(struct reel_spill *spill, uint64_t offset);
