/* The span that fired a snapshot, as its trigger's record tells. */
#pragma once

#include "format/span_payload.h"
#include "order/recording.h"

struct reel_fired {
	const struct reel_event *event; // Borrowed; span:NAME. NULL if no span fired.
	uint64_t time;			// It lies within the span.
	uint32_t tid;
	bool has_trigger; // Of any kind, also a signal or a request.
	bool has_several; // Different spans fired, and the above is of the last.
};

/** Scans the recording whole. */
struct reel_error *reel_fired_find(struct reel_recording *recording, struct reel_fired *fired);
/** Whether a sample is of that span, or of one that encloses it. */
bool reel_fired_is(const struct reel_fired *fired, const struct reel_record *record, const struct reel_span *span);
/** From the span's start to just past its end. Fails unless exactly one span fired. */
struct reel_error *reel_fired_range(struct reel_recording *recording, struct reel_range *range);
