/* What this user can record on this machine, found by trying. No event is ever enabled for another process. */
#pragma once

#include "base/error.h"

/** Its strings last for one call. */
struct reel_finding {
	const char *key;     // Stable, for scripts.
	const char *subject; // For people.
	const char *problem; // The cause and the remedy; NULL if all is well.
};

/** The first finding is "own_processes". Without that, nothing can be recorded. */
struct reel_error *reel_checkup_run(void (*visit)(void *context, const struct reel_finding *finding), void *context);
