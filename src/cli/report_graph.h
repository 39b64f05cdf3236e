/* The value of report's -g, in perf's words: "callee", "graph,0.5,caller", "folded,count". */
#pragma once

#include "base/arena.h"
#include "cli/options.h"
#include "text/perf_tree.h"

/** Zeroed if -g was not given. */
struct reel_graph_choice {
	bool is_given, is_off;
	bool names_form; // Or anything else that only perf's layout has.
	bool has_direction, has_percent;
	bool is_percent_last; // No --percent-limit followed it, which in perf sets the same limit.
	enum reel_tree_direction direction;
	double least_percent;
	struct reel_perf_tree_style style;
};

reel_option_fn reel_option_graph; // struct reel_graph_choice.

/** perf takes "-g none" as two words. An optional value must be attached, so this rewrites the second as "-gnone". */
struct reel_error *reel_graph_attach_values(int argc, char **argv, struct reel_arena *arena);
