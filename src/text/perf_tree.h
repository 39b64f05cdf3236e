/* The call tree under a row, in the forms of perf report -g. */
#pragma once

#include "analysis/profile/call_tree.h"

enum reel_tree_form {
	REEL_TREE_GRAPH,
	REEL_TREE_FRACTAL, // As a graph, with percentages of the parent.
	REEL_TREE_FLAT,	   // Each whole chain, a line for each frame.
	REEL_TREE_FOLDED,  // Each whole chain on one line.
};

enum reel_tree_value { REEL_TREE_PERCENT, REEL_TREE_PERIOD, REEL_TREE_COUNT };

struct reel_perf_tree_style {
	enum reel_tree_form form;
	enum reel_tree_value value;
	unsigned most_lines;   // Branches or chains for each node; 0 for all.
	const char *separator; // Borrowed; between the frames of a folded chain.
	bool skips_own_frame;  // The row starts with its symbol, so a graph need not repeat it.
};

/** Prints a tree that was built for `row` of `event`. */
struct reel_error *reel_perf_tree_print(const struct reel_call_tree *tree, const struct reel_profile_event *event,
					const struct reel_profile_row *row, const struct reel_perf_tree_style *style,
					struct reel_buffer *out);
