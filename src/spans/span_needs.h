/* Which events a span is made from, and how to record them. */
#pragma once

#include "spans/span_definition.h"
#include "spans/spans.h"

/** Adds what one definition needs. */
struct reel_error *reel_span_needs_add(struct reel_span_needs *needs, const struct reel_span_definition *definition,
				       bool system_wide);
/** Whether a process's recording must take `side`'s event from all tasks, and sort out the hits itself. */
bool reel_span_side_is_foreign(const struct reel_span_definition *definition, const struct reel_span_side *side);
/** Consumes `cause`, and adds the commands that would record what the span needs. `text` is its definition. */
struct reel_error *reel_span_suggest_recording(struct reel_error *cause, const struct reel_span_definition *definition,
					       const char *text);
/** The error for a name that is no preset and is not stored in `meta`, which may be NULL. */
struct reel_error *reel_span_unknown(const char *name, const struct reel_meta *meta);
