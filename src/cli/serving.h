/* The daemon as a process: its signals, and its move into the background. */
#pragma once

#include "daemon/config.h"

/** Until it is stopped. */
struct reel_error *reel_serve_in_foreground(const struct reel_config_source *source);
/** Returns in the caller once the daemon is ready, and in the daemon once it has stopped. */
struct reel_error *reel_serve_in_background(const struct reel_config_source *source, bool *is_daemon, int *status);
