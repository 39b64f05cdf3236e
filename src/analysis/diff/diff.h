/*
 * Two recordings compared by cost. Each is summed into a profile, and rows are matched by their names, since numbers
 * and addresses differ between runs and between builds. A file that only one recording has may be the other's under
 * another name, so functions of such files are matched by their own names alone. One thread uses a diff.
 */
#pragma once

#include "analysis/diff/noise.h"
#include "analysis/profile/profile.h"

enum reel_diff_side { REEL_BEFORE, REEL_AFTER, REEL_DIFF_SIDES };

struct reel_diff_options {
	struct reel_sort sort;
	bool by_stack; // Rows are whole stacks, told apart also by the keys that are not about code.
	bool children, inlines;
	const struct reel_code_filter *code_filter; // Borrowed; or NULL.
};

/** One of the two recordings. All is borrowed. */
struct reel_diff_input {
	struct reel_query *query;
	struct reel_symbols *symbols;
	const bool *kinds; // The events to compare; or NULL for all.
	double divisor;	   // Its costs are divided by this.
};

struct reel_diff_row {
	struct reel_row_label label; // Its texts are owned by the diff, and are those of the later side that has it.
	const char *stack;	     // Likewise: names from the outermost caller in, with semicolons between. Or NULL.
	struct reel_observation sides[REEL_DIFF_SIDES];
	uint64_t periods[REEL_DIFF_SIDES]; // Exact, and not divided.
	bool is_significant;
};

struct reel_diff_event {
	const struct reel_event *event; // Borrowed from a recording.
	unsigned sides;			// Bit n: side n recorded it. Only an event of both has rows.
	const char *partner; // Borrowed. With both sides, the newer one's name for it; `event` is the baseline's.
	unsigned sides_with_stacks; // Likewise; 0 for an event of one side.
	struct reel_diff_row total;
	REEL_VEC(struct reel_diff_row) rows; // The largest change first.
	struct reel_intern keys;	     // Numbers the rows while they are matched.
};

struct reel_diff {
	struct reel_diff_options options;
	REEL_VEC(struct reel_diff_event) events;
	struct reel_intern texts;
};

/** `diff` is zeroed but for its options. */
struct reel_error *reel_diff_compute(struct reel_diff *diff, const struct reel_diff_input inputs[REEL_DIFF_SIDES]);
void reel_diff_release(struct reel_diff *diff);

/** Of a function's name without the suffix that a compiler gives its copies and parts, differently in each build. */
size_t reel_source_name_length(const char *name);

static inline double reel_diff_cost(const struct reel_diff_row *row, enum reel_diff_side side)
{
	return row->sides[side].sum / row->sides[side].divisor;
}

static inline double reel_diff_delta(const struct reel_diff_row *row)
{
	return reel_diff_cost(row, REEL_AFTER) - reel_diff_cost(row, REEL_BEFORE);
}
