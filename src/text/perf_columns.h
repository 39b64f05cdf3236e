/* The columns of perf report's text: which there are, in which order, and what the rows are sorted by. */
#pragma once

#include "analysis/profile/labels.h"

/** A column is an enum reel_sort_key, or one of these. REEL_SORT_TID is perf's "Pid:Command". */
enum {
	REEL_COLUMN_CHILDREN = REEL_SORT_KEY_COUNT,
	REEL_COLUMN_OVERHEAD,
	REEL_COLUMN_SAMPLES,
	REEL_COLUMN_PERIOD,
	REEL_COLUMN_KINDS,
};

struct reel_columns {
	unsigned items[REEL_COLUMN_KINDS];
	size_t count;
};

/** As typed. Strings are borrowed, and may be NULL. */
struct reel_column_request {
	const char *sort, *fields; // Lists of perf's names. One that starts with + adds to the usual ones.
	bool children, samples, period;
	bool only_tracepoints;	// Their usual key is the payload.
	unsigned constant_keys; // Bit n: a filter leaves key n one value, so it needs no column.
};

struct reel_column_plan {
	struct reel_columns shown, order;
	struct reel_sort keys; // What the profile must tell apart.
	bool says_self;	       // The title of the own cost is "Self", and not "Overhead".
};

struct reel_error *reel_columns_plan(const struct reel_column_request *request, struct reel_column_plan *plan);
/** The title, where there is no column of children. */
const char *reel_column_title(unsigned column);

static inline bool reel_column_is_cost(unsigned column)
{
	return column >= REEL_SORT_KEY_COUNT;
}
