/* Makes a binary from its files, and frees it with all that was read from them. */
#pragma once

#include "symbols/binary.h"

/** Takes over both files, of which one may be NULL, and reads their symbols. NULL when memory runs out. */
struct reel_binary *reel_binary_new(const struct reel_finder *finder, const struct reel_wanted *wanted,
				    struct reel_elf *code, struct reel_elf *debug);
void reel_binary_free(struct reel_binary *binary);
REEL_DEFINE_AUTO(reel_binary)
