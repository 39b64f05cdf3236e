/* The lines of one table of perf report, in their order: a profile's rows, joined across a group's events. */
#pragma once

#include "analysis/profile/call_tree.h"
#include "text/perf_columns.h"

struct reel_perf_line {
	const struct reel_row_label *task, *code; // Borrowed from the profile.
	const struct reel_profile_row *row; // Borrowed; the first event's, or NULL. A heading of a hierarchy has none.
	size_t costs;			    // Where its costs start in the table's: one for each event.
	uint32_t level;			    // In a hierarchy, which of the keys it shows.
	uint32_t deepest; // Its longest call chain. Of two lines with one cost, this puts the caller first.
};

struct reel_line_cost {
	struct reel_cost own, inclusive;
};

/** Set the first three members, and zero the rest. */
struct reel_perf_table {
	const struct reel_profile_event *events; // Borrowed; one, or those of a group.
	size_t event_count;
	const struct reel_column_plan *plan; // Borrowed.
	REEL_VEC(struct reel_perf_line) lines;
	REEL_VEC(struct reel_line_cost) costs;
};

/** The tree gives the profile, and the depths of chains if that has any. */
struct reel_error *reel_perf_table_fill(struct reel_perf_table *table, struct reel_call_tree *tree);
/** Puts the lines under headings: one level for each of the keys but the last, with the costliest first. */
struct reel_error *reel_perf_table_nest(struct reel_perf_table *table, const struct reel_columns *keys);
void reel_perf_table_release(struct reel_perf_table *table);

static inline const struct reel_row_label *reel_perf_line_label(const struct reel_perf_line *line, unsigned key)
{
	return key < REEL_SORT_DSO ? line->task : line->code;
}

/** What a column of costs counts, for one of the table's events. */
static inline struct reel_cost reel_perf_line_cost(const struct reel_perf_table *table,
						   const struct reel_perf_line *line, size_t event, unsigned column)
{
	const struct reel_line_cost *cost = &table->costs.items[line->costs + event];
	return column == REEL_COLUMN_CHILDREN ? cost->inclusive : cost->own;
}
