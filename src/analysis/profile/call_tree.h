/* The call tree under one row of a profile. Only what is shown is built, so the branches that are cut cost nothing. */
#pragma once

#include "analysis/profile/profile.h"

enum reel_tree_direction {
	REEL_TREE_CALLERS, // From the row outwards: who called it.
	REEL_TREE_CALLEES, // With inclusive costs, from the row inwards; otherwise from the outermost caller to the
			   // row.
};

struct reel_tree_node {
	const struct reel_row_label *label; // Borrowed from the profile.
	uint64_t address;		    // In perf's style, of a frame without a name.
	uint32_t depth;			    // 0 for the row's own branches.
	bool is_last;			    // Among its siblings.
	uint32_t parent;		    // Its place among the nodes, at depths above 0.
	struct reel_cost cost, own;	    // `own` is of the paths that end here.
};

/** Zeroed but for the first four members; reused from row to row. */
struct reel_call_tree {
	const struct reel_profile *profile; // Borrowed; built with `trees`.
	enum reel_tree_direction direction;
	double least_percent;		       // Of the event's total. Cheaper branches are left out.
	bool is_relative;		       // That percentage is of what goes on from a branch's parent instead.
	REEL_VEC(struct reel_tree_node) nodes; // Each before its children, the costliest first.

	uint32_t *frame_ranks;			 // Owned.
	const struct reel_profile_event *linked; // Borrowed; whose stacks the next two list.
	struct reel_table by_row;		 // From a row's task and code to the first of its links.
	REEL_VEC(struct reel_tree_link) links;
	REEL_VEC(struct reel_tree_path) paths;
	REEL_VEC(struct reel_tree_branch) branches;
};

struct reel_error *reel_call_tree_build(struct reel_call_tree *tree, const struct reel_profile_event *event,
					const struct reel_profile_row *row);
/** The most frames that a path of the row's tree has; 0 if it is too cheap for one. */
struct reel_error *reel_call_tree_depth(struct reel_call_tree *tree, const struct reel_profile_event *event,
					const struct reel_profile_row *row, uint32_t *depth);
void reel_call_tree_release(struct reel_call_tree *tree);
