/* `record --explain`, and the notes about blocked threads that it and the scheduler's spans need. */
#pragma once

#include "cli/record_spans.h"
#include "waits/wait_watcher.h"

/** Adds to the options the events of --explain and of the spans, and the interval between rounds that the notes need.
 */
struct reel_error *reel_record_plan(struct reel_record_options *options, struct reel_record_spans *spans);
/** Call it before attaching the spans. *watcher stays NULL if nothing needs notes. */
struct reel_error *reel_record_waits_attach(const struct reel_record_options *options,
					    const struct reel_record_spans *spans, struct reel_capture *capture,
					    struct reel_recorder *recorder, struct reel_wait_watcher **watcher);
/** Tells of the long waits that got no stack. `watcher` may be NULL. */
void reel_record_waits_summarize(const struct reel_wait_watcher *watcher);
