/* The span stage: pairs of events in, samples weighted by their duration out. */
#pragma once

#include "order/recording.h"

/** Zeroed options are the defaults. */
struct reel_span_options {
	uint64_t min_duration; // Shorter spans are counted, but not written.
};

struct reel_spans;

/** Parses the definitions, and adds an event span:NAME for each to the recording's parts, unless it is stored there. */
struct reel_error *reel_spans_for_recording(struct reel_recording *recording, const char *const *definitions,
					    size_t count, const struct reel_span_options *options,
					    struct reel_spans **spans);
/**
 * Starts afresh, and prepares a pass that has no stages yet: widens its order, range and kinds to what the spans need,
 * and adds the stage. On entry the pass says what is wanted; the caller filters the surplus out behind the stage.
 */
struct reel_error *reel_spans_join(struct reel_spans *spans, struct reel_pass *pass);
void reel_spans_free(struct reel_spans *spans);
REEL_DEFINE_AUTO(reel_spans)
