/* The running kernel's addresses of the functions that tell one kind of interrupt from another. */
#pragma once

#include "sched/waker.h"

struct reel_landmark {
	uint64_t start, end;
	const char *name; // Static.
};

/** A vector as in base/vec.h. */
struct reel_landmarks {
	struct reel_landmark *items; // Owned.
	size_t count, capacity;
};

/** Reads /proc/kallsyms. Where that hides its addresses, there are none. */
struct reel_error *reel_landmarks_load(struct reel_landmarks *landmarks);
/** For reel_kernel_names, with the landmarks as its context. */
const char *reel_landmarks_name(void *context, const struct reel_record *record, uint64_t address);
