/* Which of a recording's events a scheduler history is made from. */
#pragma once

#include "sched/sched.h"

enum reel_timehist_use { REEL_TIMEHIST_UNUSED, REEL_USE_SWITCH, REEL_USE_WAKEUP, REEL_USE_MIGRATION };

struct reel_timehist_event {
	enum reel_timehist_use use;
	struct reel_sched_fields fields;
	const struct reel_field *from_cpu, *to_cpu; // Borrowed; or NULL.
};

struct reel_timehist_event reel_timehist_event_of(const struct reel_event *event);
