/* The build ids of the files that gave names. */
#pragma once

#include "symbols/symbols.h"

/** Adds to the meta's BUILD_ID feature those that it lacks, of all that resolvers have used for its samples. */
struct reel_error *reel_symbols_list_builds(const struct reel_symbols *symbols, struct reel_meta *meta);
