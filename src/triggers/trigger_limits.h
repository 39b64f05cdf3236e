/* Decides which firings become snapshots: the cooldown of each rule, and the hourly cap on all of them. */
#pragma once

#include "base/arith.h"
#include "base/vec.h"

#define REEL_HOUR REEL_SECONDS(3600)

/** A zeroed cap has no limit. */
struct reel_hourly_cap {
	uint64_t limit;
	REEL_VEC(uint64_t) times; // Of the latest `limit` snapshots; a ring once it is full.
	size_t oldest;
};

struct reel_cooldown {
	uint64_t length;
	uint64_t until;
};

enum reel_firing_decision { REEL_ADMITTED, REEL_COOLING_DOWN, REEL_CAPPED };

/** An admitted firing starts the cooldown and counts toward the cap, which may be NULL. The others change nothing. */
enum reel_firing_decision reel_limits_admit(struct reel_cooldown *cooldown, struct reel_hourly_cap *cap, uint64_t time);
void reel_hourly_cap_release(struct reel_hourly_cap *cap);
