#include "triggers/trigger_limits.h"

static bool take_place(struct reel_hourly_cap *cap, uint64_t time)
{
	if (!cap || !cap->limit)
		return true;
	if (cap->times.count < cap->limit)
		return reel_vec_push(&cap->times, time);
	if (time < reel_add_saturating(cap->times.items[cap->oldest], REEL_HOUR))
		return false;
	cap->times.items[cap->oldest] = time;
	cap->oldest = (cap->oldest + 1) % cap->times.count;
	return true;
}

enum reel_firing_decision reel_limits_admit(struct reel_cooldown *cooldown, struct reel_hourly_cap *cap, uint64_t time)
{
	// Firings can come slightly out of order, which without a cooldown must not hold one back.
	if (cooldown->length && time < cooldown->until)
		return REEL_COOLING_DOWN;
	if (!take_place(cap, time))
		return REEL_CAPPED;
	cooldown->until = reel_add_saturating(time, cooldown->length);
	return REEL_ADMITTED;
}

void reel_hourly_cap_release(struct reel_hourly_cap *cap)
{
	reel_vec_release(&cap->times);
}
