/* `record --span`: the events that spans need, and their stage in a recorder. */
#pragma once

#include "cli/landmarks.h"
#include "cli/record_options.h"
#include "recorder/recorder.h"

/** Zeroed, then planned, then attached. With no --span both calls do nothing. It outlives the recorder's run. */
struct reel_record_spans {
	struct reel_span_needs needs;
	bool is_system_wide, has_private_switches;
	struct reel_recorder *recorder; // Borrowed.
	struct reel_landmarks landmarks;
	struct reel_spans *spans; // Owned; or NULL.
	struct reel_stage stage;
	struct reel_buffer loop_filter;
	struct reel_batch edge;
};

/** Checks the definitions, and adds their events to the options. It opens nothing. */
struct reel_error *reel_record_spans_plan(struct reel_record_spans *live, struct reel_record_options *options);
struct reel_error *reel_record_spans_attach(struct reel_record_spans *live, const struct reel_record_options *options,
					    struct reel_recorder *recorder);
/** Tells what could not be matched, which the recording does not hold. */
void reel_record_spans_summarize(const struct reel_record_spans *live);
void reel_record_spans_release(struct reel_record_spans *live);
