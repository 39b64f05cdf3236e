/* How much a growing total has grown within a sliding stretch of time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/** The stretch slides in this many steps. */
#define REEL_METER_STEPS 20

struct reel_meter {
	uint64_t step;
	uint64_t due; // When the next reading should be taken.
	uint64_t count;
	struct reel_meter_reading {
		uint64_t time, total;
	} readings[REEL_METER_STEPS + 1]; // A ring.
};

/** Forgets everything, and takes a first reading. */
void reel_meter_start(struct reel_meter *meter, uint64_t stretch, uint64_t time, uint64_t total);
/** Takes a reading, and gives the growth since the latest one that is a whole stretch old, or else since the first. */
struct reel_meter_reading reel_meter_read(struct reel_meter *meter, uint64_t time, uint64_t total);

/** Whether a growth covers a whole stretch. */
static inline bool reel_meter_is_whole(const struct reel_meter *meter, struct reel_meter_reading growth)
{
	return growth.time >= meter->step * REEL_METER_STEPS;
}
