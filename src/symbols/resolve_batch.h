/* reel_resolver_function for many samples at once, which is several times as fast. */
#pragma once

#include "symbols/resolver.h"

#define REEL_RESOLVE_BATCH 128

struct reel_resolved {
	const char *comms[REEL_RESOLVE_BATCH];
	uint32_t functions[REEL_RESOLVE_BATCH]; // Their numbers. For one that is new to it, the caller resolves the
						// sample alone.
};

/** Resolves samples up to the first of another input, and at most REEL_RESOLVE_BATCH. Gives how many. */
size_t reel_resolve_batch(struct reel_resolver *resolver, const struct reel_tasks *tasks,
			  const struct reel_record *records, size_t count, struct reel_resolved *resolved);
