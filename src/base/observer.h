/* How work tells its caller about itself, since only commands print. A NULL observer or member hears nothing. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/** Each callback can come from any thread. */
struct reel_observer {
	void (*note)(void *context, const char *message); // One line, which may hold untrusted bytes.
	void (*progress)(void *context, const char *phase, uint64_t done, uint64_t total); // total 0: not known.
	bool (*cancelled)(void *context);
	void *context;
};

/** A warning, or anything else that the user should know although the work goes on. */
REEL_PRINTF(2, 3) void reel_note(const struct reel_observer *observer, const char *format, ...);
/** Fails with REEL_ERR_CANCELLED if the work should stop. */
struct reel_error *reel_progress(const struct reel_observer *observer, const char *phase, uint64_t done,
				 uint64_t total);
