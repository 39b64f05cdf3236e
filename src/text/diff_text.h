/* A comparison of two recordings as a table, as JSON, or as folded stacks with two columns. */
#pragma once

#include "analysis/diff/diff.h"

struct reel_diff_style {
	const char *per;       // Borrowed; what the costs were divided by, as in "second". Or NULL.
	const char *separator; // Borrowed; between columns, which then hold plain numbers. Or NULL.
	uint64_t most_rows;    // For each event; 0 for all.
	double least_percent;  // Of the larger total. Rows that cost less on both sides are left out.
	bool only_baseline, only_significant, as_ratio, is_quiet;
};

void reel_diff_print(const struct reel_diff *diff, const struct reel_diff_style *style, struct reel_buffer *out);
void reel_diff_json(const struct reel_diff *diff, const struct reel_diff_style *style, struct reel_buffer *out);
/** "STACK BEFORE AFTER" lines, as flamegraph.pl reads them. The diff is by stack. */
void reel_diff_folded(const struct reel_diff *diff, const struct reel_diff_event *event,
		      const struct reel_diff_style *style, struct reel_buffer *out);
