/* Which images a run of samples has addresses in. It opens none of their files. */
#pragma once

#include "base/vec.h"
#include "tasks/tasks.h"

/** It owns copies of its images, so it can go to another thread, and outlast the tasks. */
struct reel_usage {
	REEL_VEC(struct reel_mapping) mappings; // One of each image.
	struct reel_mapping kernel_text;	// Used or not. Its image is NULL if there is none.
	bool is_known;				// False in a zeroed one.
};

void reel_usage_release(struct reel_usage *usage);
/** Moves it, and leaves it zeroed. */
struct reel_usage reel_usage_take(struct reel_usage *usage);

/** Gathers a usage, on the thread that changes the tasks. */
struct reel_usage_finder;

/** `tasks` is borrowed, and in PRESENT mode. NULL when memory runs out. */
struct reel_usage_finder *reel_usage_finder_new(const struct reel_tasks *tasks);
void reel_usage_finder_free(struct reel_usage_finder *finder);
REEL_DEFINE_AUTO(reel_usage_finder)

/**
 * The tasks are as of these records, of which only the samples count. One with a stack copy may need any code that its
 * process maps.
 */
void reel_usage_finder_add(struct reel_usage_finder *finder, const struct reel_record *records, size_t count);
/** Fills a zeroed usage with what was added since the last call. */
struct reel_error *reel_usage_finder_take(struct reel_usage_finder *finder, struct reel_usage *usage);
