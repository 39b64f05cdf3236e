/* What a page is made from. */
#pragma once

#include "analysis/critical_path/explanation.h"
#include "analysis/diff/diff.h"
#include "analysis/overview/overview.h"

struct reel_page {
	struct reel_overview *overview;	       // Borrowed; it may be coarsened.
	struct reel_overview *baseline;	       // Likewise; or NULL.
	const struct reel_diff *diff;	       // Borrowed; of the two, by file and function. Or NULL.
	const struct reel_explanation *causes; // Borrowed; what `explain` says of the inputs. It may be empty.
	const struct reel_explanation *worst;  // Likewise, for the cases of reel_page_worst_cases.
	const char *selectors;		       // As typed, to be shown.
	uint64_t max_size;
};

/** What `diff` found for one of the overview's events, under the baseline's name for it. NULL if it has no partner. */
const struct reel_diff_event *reel_page_comparison(const struct reel_diff *diff,
						   const struct reel_overview_event *event);
