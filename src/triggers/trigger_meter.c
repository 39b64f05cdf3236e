#include "triggers/trigger_meter.h"

#include "base/arith.h"

enum { PLACES = REEL_METER_STEPS + 1 };

void reel_meter_start(struct reel_meter *meter, uint64_t stretch, uint64_t time, uint64_t total)
{
	meter->step = stretch / REEL_METER_STEPS;
	meter->due = time + meter->step;
	meter->count = 1;
	meter->readings[0] = (struct reel_meter_reading){ time, total };
}

struct reel_meter_reading reel_meter_read(struct reel_meter *meter, uint64_t time, uint64_t total)
{
	struct reel_meter_reading growth = { 0 };
	uint64_t kept = REEL_MIN(meter->count, (uint64_t)PLACES);
	for (uint64_t back = 1; back <= kept && !reel_meter_is_whole(meter, growth); back++) {
		const struct reel_meter_reading *then = &meter->readings[(meter->count - back) % PLACES];
		growth = (struct reel_meter_reading){ reel_sub_saturating(time, then->time),
						      reel_sub_saturating(total, then->total) };
	}
	meter->readings[meter->count++ % PLACES] = (struct reel_meter_reading){ time, total };
	meter->due = time + meter->step;
	return growth;
}
