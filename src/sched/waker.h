/* Who or what made a wake-up. The task that an interrupt happened to hit is not a waker. */
#pragma once

#include "format/span_payload.h"
#include "sched/events.h"

struct reel_waker {
	uint32_t pid, tid; // REEL_NO_ID unless it is a task inside the recorder's pid namespace.
	uint32_t cpu;
	uint8_t kind; // An enum reel_waker_kind.
};

#define REEL_NO_WAKER ((struct reel_waker){ REEL_NO_ID, REEL_NO_ID, REEL_NO_ID, REEL_WAKER_NONE })

/** Gives the kernel function at an address of the sample's call chain, or NULL. `name` may be NULL. */
struct reel_kernel_names {
	const char *(*name)(void *context, const struct reel_record *record, uint64_t address);
	void *context;
};

/** NULL unless that kernel function says something about a wake-up; then its name, in static memory. */
const char *reel_waker_landmark(const char *function);

/** For a sample of a wake-up event. `landmarks` is a cache that starts empty. */
struct reel_waker reel_waker_find(const struct reel_record *record, const struct reel_sched_fields *fields,
				  const struct reel_kernel_names *names, struct reel_table *landmarks);
