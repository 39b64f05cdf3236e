/* One HTML file that holds the viewer and an overview of a recording. */
#pragma once

#include "analysis/overview/overview.h"

#define REEL_PAGE_DEFAULT_SIZE 20000000
#define REEL_PAGE_LEAST_SIZE REEL_KIB(256)

struct reel_page {
	struct reel_overview *overview; // Borrowed; it may be coarsened.
	struct reel_overview *baseline; // Likewise; or NULL.
	const char *selectors;		// As typed, to be shown.
	uint64_t max_size;
};

/** The budgets with which an overview is likely to fit. */
struct reel_overview_options reel_page_budgets(uint64_t max_size);
/** Appends the page. If nothing more can be given up, it is larger than asked for, and the observer is told. */
struct reel_error *reel_page_make(const struct reel_page *page, struct reel_buffer *html);
