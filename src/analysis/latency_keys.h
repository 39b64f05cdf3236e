/* What spans are grouped by: expressions over a span's own sample, or over those that it started and ended with. */
#pragma once

#include "expr/expr.h"
#include "spans/spans.h"

struct reel_latency_keys;

/** `text` is a list with commas, or NULL for none. */
struct reel_error *reel_latency_keys_parse(const char *text, struct reel_latency_keys **keys);
/** Fails for a name that neither the spans nor the recording's events have. */
struct reel_error *reel_latency_keys_bind(struct reel_latency_keys *keys, const struct reel_recording *recording,
					  const struct reel_spans *spans);
void reel_latency_keys_free(struct reel_latency_keys *keys);
REEL_DEFINE_AUTO(reel_latency_keys)

size_t reel_latency_keys_count(const struct reel_latency_keys *keys);
const char *reel_latency_keys_name(const struct reel_latency_keys *keys, size_t index);
/** Whether one names a payload field, which may be of a span's start or end. */
bool reel_latency_keys_use_fields(const struct reel_latency_keys *keys);

/** Appends the values for one span sample, as bytes that are equal exactly if the values are. */
void reel_latency_key_encode(const struct reel_latency_keys *keys, const struct reel_subject *span,
			     const struct reel_span_sources *sources, struct reel_buffer *out);
/** Reads the next value back. */
struct reel_datum reel_latency_key_next(struct reel_cursor *key);
