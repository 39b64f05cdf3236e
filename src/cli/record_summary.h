/* What `perfreel record` says about its files and its losses. */
#pragma once

#include "cli/record_options.h"
#include "recorder/recorder.h"

/** A reel_saved_fn; the context is the struct reel_record_options. */
void reel_record_announce(void *context, const struct reel_saved *saved);
/** After the run: the totals, and each kind of loss with what to change. `ring_size` is 0 if none was ever full. */
void reel_record_summarize(struct reel_recorder *recorder, const struct reel_record_options *options, size_t ring_size);
