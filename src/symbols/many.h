/* reel_resolver_function for many samples at once, which is several times as fast. */
#pragma once

#include "symbols/resolver.h"

#define REEL_MANY 128

struct reel_resolved {
	const char *comms[REEL_MANY];
	const struct reel_function *functions[REEL_MANY];
};

/** Resolves samples up to the first of another input, and at most REEL_MANY. Gives how many. */
size_t reel_resolve_many(struct reel_resolver *resolver, const struct reel_tasks *tasks,
			 const struct reel_record *records, size_t count, struct reel_resolved *resolved);
