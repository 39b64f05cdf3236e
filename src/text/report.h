/* A profile as a table or as JSON. */
#pragma once

#include "analysis/profile/call_tree.h"

struct reel_report_options {
	double least_percent; // Cheaper rows are left out.
	uint64_t most_rows;   // For each event; 0 for all.
	enum reel_tree_direction direction;
	double least_branch_percent;
	int fd;
	const char *name; // Of the output, for messages.
};

/** Output is written whenever this much has piled up. */
#define REEL_REPORT_FLUSH_SIZE REEL_KIB(256)

struct reel_error *reel_report_text(const struct reel_profile *profile, const struct reel_report_options *options);
struct reel_error *reel_report_json(const struct reel_profile *profile, const struct reel_report_options *options);

static inline size_t reel_report_row_count(const struct reel_profile *profile, const struct reel_profile_event *event,
					   const struct reel_report_options *options)
{
	size_t count = options->most_rows ? REEL_MIN(event->rows.count, options->most_rows) : event->rows.count;
	while (count && reel_cost_percent(reel_row_cost(profile, &event->rows.items[count - 1]), event->total) <
				options->least_percent)
		count--;
	return count;
}
