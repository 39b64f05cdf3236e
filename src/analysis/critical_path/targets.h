/* What is to be explained in one recording: stretches of threads, found from spans, from waits or as asked. */
#pragma once

#include "analysis/critical_path/explanation.h"
#include "analysis/critical_path/history_read.h"
#include "query/query.h"

enum reel_target_role {
	REEL_TARGET_CASE,
	REEL_TARGET_SPARE, // A case if it is a deadlock, or if others turn out to be pieces of one wait.
	REEL_TARGET_USUAL, // An instance of its span near the median, for comparison.
};

struct reel_target {
	struct reel_explained_case item; // With its name, ids, times, fields and usual count and median.
	enum reel_target_role role;
	bool is_wait; // It is one wait, which grows to include its other timed pieces.
	bool is_life; // It is as much of the range as the thread lived in.
	uint64_t key[2];
};

struct reel_targets {
	struct reel_target *items; // Owned; a vector as in base/vec.h.
	size_t count, capacity;
};

/** Keeps the `limit` longest, longest first. False when memory runs out. */
bool reel_targets_offer(struct reel_targets *targets, size_t limit, const struct reel_target *target);

/** The duration that a target must reach to be kept. */
static inline uint64_t reel_targets_bar(const struct reel_targets *targets, size_t limit)
{
	return targets->count < limit ? 1 : reel_vec_last(targets)->item.duration;
}

static inline void reel_targets_release(struct reel_targets *targets)
{
	reel_vec_release(targets);
}
