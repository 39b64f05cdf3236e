/* Picks the spans to explain, and a few usual ones to compare them with. */
#pragma once

#include "analysis/critical_path/targets.h"
#include "query/fired.h"

struct reel_span_search {
	struct reel_query *query; // Borrowed, as are the next two.
	struct reel_explanation *explanation;
	const char *const *definitions; // That the user named. With none, the span that fired, or else the stored ones.
	size_t definition_count;
	size_t worst; // 0: the span that fired, or else the longest.
	struct reel_fired fired;
};

/** Adds nothing if there is no such span. */
struct reel_error *reel_find_spans(const struct reel_span_search *search, struct reel_targets *targets);
