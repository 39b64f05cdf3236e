/* Says what a file that is no recording seems to be. */
#pragma once

#include "base/buffer.h"

/** `start` is its first few hundred bytes. */
struct reel_error *reel_sniff_error(const char *path, struct reel_bytes start);
