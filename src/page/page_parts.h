/* The writers of the page's data. */
#pragma once

#include "page/page.h"
#include "page/page_columns.h"

/** Hosts, times, coverage, losses, marks and triggers: members of the open object. */
struct reel_error *reel_page_write_facts(const struct reel_page *page, struct reel_json *json);
/** The members "lanes" and "cpus". */
struct reel_error *reel_page_write_lanes(const struct reel_overview *overview, struct reel_page_data *data);

struct reel_page_pruning {
	double threshold; // The least to use; it is raised to what was used.
	size_t stacks;	  // A budget.
};

/** The whole. `data` is zeroed. */
struct reel_error *reel_page_write_data(const struct reel_page *page, struct reel_page_pruning *pruning,
					struct reel_page_data *data);
