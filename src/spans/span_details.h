/* What the presets syscall, block and irq note about each span besides its key. */
#pragma once

#include "spans/span_state.h"

/** The payload fields that they take from one event. Borrowed, and NULL where there is none. */
struct reel_span_details {
	enum reel_span_flavor flavor;
	struct reel_span_port *port;
	const struct reel_field *number, *value, *label;
};

void reel_span_details_find(struct reel_span_port *port, enum reel_span_flavor flavor, const struct reel_event *event,
			    struct reel_span_details *details);
/** For the preset syscall: a recorder's notes tell of the calls that are under way when it attaches. */
struct reel_error *reel_span_bind_noted_calls(struct reel_span_port *port, struct reel_span_rule *rule);
void reel_span_detail_start(const struct reel_span_details *details, struct reel_open_span *span,
			    const struct reel_record *record);
/** False if the sample cannot be this span's end. */
bool reel_span_detail_end(const struct reel_span_details *details, struct reel_open_span *span,
			  const struct reel_record *record);
