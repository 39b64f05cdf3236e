/* Reads, in user space, the clock that the kernel stamps records with. */
#pragma once

#include <time.h>

#include "capture/abilities.h"

struct reel_record_clock {
	clockid_t id;
	bool is_estimated;	// The kernel uses a clock of its own, which we follow by comparing now and then.
	_Atomic int64_t offset; // Added to what clock_gettime gives.
};

/** `common` has the events' clock. */
void reel_record_clock_init(struct reel_record_clock *clock, const struct reel_machine *machine,
			    const struct reel_attr *common);
/** Compares the clocks again, where that is needed. */
void reel_record_clock_follow(struct reel_record_clock *clock, const struct reel_machine *machine);
/** Never ahead of the kernel's. Any thread may ask. */
uint64_t reel_record_clock_now(const struct reel_record_clock *clock);
