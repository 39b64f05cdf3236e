/* What a page is made from. */
#pragma once

#include "analysis/overview/overview.h"

struct reel_page {
	struct reel_overview *overview; // Borrowed; it may be coarsened.
	struct reel_overview *baseline; // Likewise; or NULL.
	const char *selectors;		// As typed, to be shown.
	uint64_t max_size;
};
