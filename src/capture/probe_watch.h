/*
 * Keeps a session's probes in the right files. About once a second a worker thread looks for a new file at a probe's
 * path, after a deploy or in a new container, and for files that are being overwritten or that nothing runs any more.
 * It does all that can block: reading files, defining and closing. The session's thread only swaps the streams. The
 * two take turns, so nothing here has a lock.
 */
#pragma once

#include "capture/state.h"

/** Defines the sites of the plan's probes in tracefs. Call it before any stream is opened. */
struct reel_error *reel_probes_plant(struct reel_capture *capture);
/** Takes up what the worker has found, sends it looking again, and reports the returns that the kernel has missed. */
struct reel_error *reel_probes_poll(struct reel_capture *capture);
/** The last part of that. */
void reel_probes_count_misses(struct reel_capture *capture);
/** Removes all definitions. The streams must be closed. */
void reel_probes_uproot(struct reel_capture *capture);
