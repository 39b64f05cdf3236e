/* The rows and stacks of a profile. */
#pragma once

#include "analysis/code_filter.h"
#include "analysis/profile/labels.h"
#include "analysis/profile/sums.h"
#include "query/query.h"

/** Appends a sample's payload as text, on any thread. */
typedef void reel_payload_fn(const void *context, struct reel_resolver *resolver, const struct reel_tasks *tasks,
			     const struct reel_record *record, struct reel_buffer *out);

struct reel_profile_options {
	struct reel_sort sort;
	bool children;	   // Rows have inclusive costs too.
	bool trees;	   // Stacks are kept, for analysis/profile/call_tree.h.
	bool inlines;	   // Own cost goes to the innermost inlined function.
	bool whole_waits;  // The stacks of waits keep the frames inside the program's own innermost function.
	const bool *kinds; // Borrowed; the events to report, or NULL for all.
	/** In perf's styles, a stack is the sample's own address and then its whole call chain, if it has one. */
	enum reel_label_style style;
	unsigned max_stack;   // Further frames are left out; 0 for no limit.
	bool keeps_outermost; // Those frames count from the outermost caller.
	bool sums_squares;    // A sample weighs the square of its period in thousands, which gives a variance.
	/*
	 * Samples that these two refuse have no rows, and are summed as hidden. Both are borrowed, and may be NULL.
	 * With `children`, the code filter chooses among a stack's frames, and refuses a sample if it takes none.
	 */
	const struct reel_code_filter *code_filter;
	const struct reel_selector *task_filter;
	reel_payload_fn *print_payload; // For the key trace.
	const void *payload_context;
};

struct reel_profile_row {
	uint32_t kind;
	uint32_t task, code; // Numbers of labels.
	struct reel_cost own, inclusive;
};

struct reel_profile_event {
	const struct reel_event *event; // Borrowed.
	struct reel_cost total, hidden;
	REEL_VEC(struct reel_profile_row) rows; // The costliest first.
};

/** One level of a stack. */
struct reel_level {
	uint32_t code, frame; // The labels of its row, and of its line in a call tree.
};

/**
 * The samples of one event and task with one stack. In perf's style, trees show an unnamed frame as its address. Those
 * can be millions, so they get no labels: a word for each level follows the levels, and is 0 for a named frame.
 */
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
