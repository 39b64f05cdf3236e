/* Latency tables as text and as JSON. Both sort the groups. */
#pragma once

#include "analysis/latency.h"

enum reel_latency_order { REEL_LATENCY_BY_TOTAL, REEL_LATENCY_BY_COUNT, REEL_LATENCY_BY_MAX, REEL_LATENCY_BY_KEY };

struct reel_latency_style {
	enum reel_latency_order order;
	size_t rows; // The most groups to show; 0 for all.
	bool no_histogram;
};

void reel_latency_print(struct reel_latency *latency, const struct reel_latency_style *style, struct reel_buffer *out);
void reel_latency_json(struct reel_latency *latency, const struct reel_latency_style *style, struct reel_buffer *out);
