/* The rows and stacks of a profile. */
#pragma once

#include "analysis/profile/labels.h"
#include "analysis/profile/sums.h"

struct reel_profile_options {
	struct reel_sort sort;
	bool children;	   // Rows have inclusive costs too.
	bool trees;	   // Stacks are kept, for analysis/profile/call_tree.h.
	bool inlines;	   // Own cost goes to the innermost inlined function.
	const bool *kinds; // Borrowed; the events to report, or NULL for all.
};

struct reel_profile_row {
	uint32_t kind;
	uint32_t task, code; // Numbers of labels.
	struct reel_cost own, inclusive;
};

struct reel_profile_event {
	const struct reel_event *event; // Borrowed.
	struct reel_cost total;
	REEL_VEC(struct reel_profile_row) rows; // The costliest first.
};

/** One level of a stack. */
struct reel_level {
	uint32_t code, frame; // The labels of its row, and of its line in a call tree.
};

/** The samples of one event and task with one stack. */
struct reel_profile_stack {
	const struct reel_level *levels; // Owned by the profile; innermost first.
	uint32_t depth;
	uint32_t kind, task;
	struct reel_cost cost;
};

struct reel_profile {
	struct reel_profile_options options;
	struct reel_labels labels;
	REEL_VEC(struct reel_profile_event) events; // Those that were asked for, in the recording's order.
	REEL_VEC(struct reel_profile_stack) stacks; // With `trees`; sorted by kind and task.
	REEL_VEC(struct reel_collector) collectors; // By thread.
};
