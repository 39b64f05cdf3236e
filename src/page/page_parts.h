/* The writers of the page's data. */
#pragma once

#include "page/page_columns.h"
#include "page/page_content.h"

/** Hosts, times, coverage, losses, marks and triggers: members of the open object. */
struct reel_error *reel_page_write_facts(const struct reel_page *page, struct reel_json *json);
/** The members "lanes" and "cpus". */
struct reel_error *reel_page_write_lanes(const struct reel_overview *overview, struct reel_page_data *data);

/** The member "causes". `budget` is that of stacks, from which those of cases and steps follow. */
struct reel_error *reel_page_write_causes(const struct reel_page *page, size_t budget, struct reel_page_data *data);

struct reel_page_pruning {
	double threshold; // The least to use; it is raised to what was used.
	size_t stacks;	  // A budget.
};

/** Writes all of the page's data. `data` is zeroed. */
struct reel_error *reel_page_write_data(const struct reel_page *page, struct reel_page_pruning *pruning,
					struct reel_page_data *data);
