/* gzip, for the formats that are defined with it. */
#pragma once

#include "base/buffer.h"

/** Appends one gzip member that holds the pieces one after another. */
struct reel_error *reel_gzip(const struct reel_bytes *pieces, size_t count, unsigned threads, struct reel_buffer *out);
