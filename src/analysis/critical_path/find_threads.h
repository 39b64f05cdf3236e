/* Picks whole stretches of threads, from a history that covers `range`. */
#pragma once

#include "analysis/critical_path/targets.h"

/** `list` is as --tid takes it. Fails for a thread that the recording does not have. */
struct reel_error *reel_find_tids(struct reel_history *history, struct reel_range range, const char *list,
				  struct reel_targets *targets);
/** The recorded threads that spent the most time on anything but waiting for work; if all did, the main thread. */
struct reel_error *reel_find_busy_threads(struct reel_history *history, struct reel_range range, size_t worst,
					  struct reel_targets *targets);
/** The first program that was started, from its exec to its end. */
struct reel_error *reel_find_command(struct reel_history *history, struct reel_range range,
				     struct reel_targets *targets);
