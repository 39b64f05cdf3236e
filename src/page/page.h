/*
 * One HTML file that holds the viewer and an overview of a recording. The overview becomes JSON and columns of numbers,
 * which are gzipped and embedded as base64. If the result is over the size limit, the overview is coarsened and written
 * again.
 */
#pragma once

#include "analysis/critical_path/explain.h"
#include "page/page_content.h"

#define REEL_PAGE_DEFAULT_SIZE 20000000
#define REEL_PAGE_LEAST_SIZE REEL_KIB(256)

/** The budgets with which an overview is likely to fit. */
struct reel_overview_options reel_page_budgets(uint64_t max_size);

struct reel_given_cases {
	struct reel_given_case *items; // Owned; a vector as in base/vec.h. The names are the overview's.
	size_t count, capacity;
};

static inline void reel_given_cases_release(struct reel_given_cases *cases)
{
	reel_vec_release(cases);
}

/** Adds the longest spans of each event, as many as the page has room to explain. */
struct reel_error *reel_page_worst_cases(const struct reel_page *page, struct reel_given_cases *cases);
/** Appends the page. If nothing more can be given up, it is larger than asked for, and the observer is told. */
struct reel_error *reel_page_make(const struct reel_page *page, struct reel_buffer *html);
