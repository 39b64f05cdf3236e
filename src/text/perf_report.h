/* A profile as the text of `perf report --stdio`. docs/reading.md lists the differences. */
#pragma once

#include "text/perf_cells.h"
#include "text/perf_columns.h"
#include "text/perf_tree.h"
#include "text/report.h"

struct reel_perf_report_options {
	struct reel_column_plan columns;
	struct reel_perf_cell_style cells;
	struct reel_perf_tree_style trees;
	const char *constants[REEL_SORT_KEY_COUNT]; // Borrowed. By key, the one value that a filter leaves it; or NULL.
	bool is_quiet, has_header, is_hierarchy;
	bool splits_groups; // Each event of a group gets a table, instead of columns in one.
	bool joins_events;  // A recording without groups is shown as one group.
	bool is_relative;   // Percentages are of the samples that the filters leave.
};

/** The profile has one of perf's styles, and the plan's keys. Its totals are changed to include what is hidden. */
struct reel_error *reel_perf_report_write(struct reel_profile *profile, const struct reel_report_options *options,
					  const struct reel_perf_report_options *perf);
