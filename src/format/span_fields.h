/*
 * What a span keeps of the probes at its ends: their arguments, and how a call ended. The values follow the payload's
 * label. Their names and types are a format of the system "span" among the recording's tracepoint formats.
 */
#pragma once

#include "format/span_payload.h"

/* Places in reel_span.more. Each argument has a slot, which for a string locates its text behind the last slot. */
enum {
	REEL_MORE_UNWOUND,
	REEL_MORE_TAIL_CALL,
	REEL_MORE_HAS_END,
	REEL_MORE_SLOTS,
	REEL_MORE_SLOT_SIZE = 8,
};

/** The arguments of the probes at a span's start and at its end. The fields are borrowed from their events. */
struct reel_span_arguments {
	const struct reel_field *fields[2 * REEL_PROBE_MAX_FIELDS];
	size_t start_count, count;
};

/** Either event may be NULL, or no probe. */
struct reel_span_arguments reel_span_arguments_of(const struct reel_event *start, const struct reel_event *end);
/** Adds their format to the meta, and names it in the attr. Pointers to the meta's other formats stay valid. */
struct reel_error *reel_span_arguments_declare(const struct reel_span_arguments *arguments, struct reel_meta *meta,
					       struct reel_attr *attr);
/** Replaces `more` by the start's arguments in `raw`, or adds the end's to it. */
void reel_span_arguments_keep(const struct reel_span_arguments *arguments, bool is_end, struct reel_bytes raw,
			      struct reel_buffer *more);

/** Whether that field of a span event has no value until the span has ended. */
bool reel_span_field_needs_end(const struct reel_event *event, const char *name);
