#include "analysis/overview/lanes.h"

#define FIRST_RESOLUTION REEL_US(1)

static bool merge(struct reel_lane_segment *into, const struct reel_lane_segment *next, uint64_t resolution)
{
	if (next->end - into->start > resolution)
		return false;
	into->end = next->end;
	for (int state = 0; state < REEL_THREAD_STATES; state++)
		into->times[state] += next->times[state];
	return true;
}

static void merge_lane(struct reel_lanes *lanes, struct reel_lane *lane)
{
	size_t kept = 0;
	REEL_EACH(segment, &lane->segments)
		if (!kept || !merge(&lane->segments.items[kept - 1], segment, lanes->resolution))
			lane->segments.items[kept++] = *segment;
	lanes->count -= lane->segments.count - kept;
	lane->segments.count = kept;
}

void reel_lanes_fit(struct reel_lanes *lanes)
{
	while (lanes->count > lanes->budget && lanes->resolution < lanes->duration) {
		lanes->resolution =
			REEL_MAX(FIRST_RESOLUTION, reel_add_saturating(lanes->resolution, lanes->resolution));
		REEL_EACH(lane, &lanes->lanes)
			merge_lane(lanes, lane);
	}
}

static bool store_latest(struct reel_lanes *lanes, struct reel_lane *lane)
{
	lanes->count += lane->latest.end != 0;
	return !lane->latest.end || reel_vec_push(&lane->segments, lane->latest);
}

/** Extends the lane from its clock to `end`. */
REEL_INLINE bool paint(struct reel_lanes *lanes, struct reel_lane *lane, enum reel_thread_state state, uint64_t end)
{
	if (end <= lane->clock)
		return true;
	if (!lane->latest.end || end - lane->latest.start > lanes->resolution) {
		if (!store_latest(lanes, lane))
			return false;
		lane->latest = (struct reel_lane_segment){ .start = lane->clock };
	}
	lane->latest.times[state] += end - lane->clock;
	lane->latest.end = lane->clock = end;
	return true;
}

static bool paint_running(struct reel_lanes *lanes, struct reel_lane *lane, uint64_t end, uint32_t cpu)
{
	if (!lane->has_clock || !lane->is_followed || !lanes->has_every_wait)
		return true;
	reel_cpu_load_add_time(lanes->load, cpu, lane->clock, end);
	return paint(lanes, lane, REEL_STATE_RUNNING, end);
}

static bool paint_wait(struct reel_lanes *lanes, struct reel_lane *lane)
{
	struct reel_wait wait = lane->wait;
	lane->wait = (struct reel_wait){ 0 };
	if (!wait.has_left && !wait.has_woken)
		return true;
	if (wait.has_left && !wait.follows_loss && !paint_running(lanes, lane, wait.left, wait.cpu))
		return false;
	uint64_t start = wait.has_left ? wait.left : wait.woken;
	if (!lane->latest.end || start > lane->clock)
		lane->clock = start;
	lane->has_clock = true;
	uint64_t ready = wait.is_preempted ? start : wait.has_woken ? wait.woken : wait.back;
	if (!paint(lanes, lane, REEL_STATE_BLOCKED, ready) || !paint(lanes, lane, REEL_STATE_WAITING, wait.back))
		return false;
	if (REEL_UNLIKELY(lanes->count > lanes->budget))
		reel_lanes_fit(lanes);
	return true;
}

bool reel_lanes_leave(struct reel_lanes *lanes, struct reel_lane *lane, uint64_t left, uint64_t back, uint32_t cpu,
		      bool is_preempted)
{
	struct reel_wait *wait = &lane->wait;
	if ((wait->has_left || wait->back != back) && !paint_wait(lanes, lane))
		return false;
	lane->is_followed = true;
	wait->has_left = true;
	wait->left = left;
	wait->back = back;
	wait->cpu = cpu;
	wait->is_preempted = is_preempted;
	wait->follows_loss = lanes->last_loss > lane->clock;
	return true;
}

bool reel_lanes_wake(struct reel_lanes *lanes, struct reel_lane *lane, uint64_t woken, uint64_t back)
{
	struct reel_wait *wait = &lane->wait;
	if ((wait->has_woken || wait->back != back) && !paint_wait(lanes, lane))
		return false;
	wait->has_woken = true;
	wait->woken = woken;
	wait->back = back;
	return true;
}

bool reel_lanes_close(struct reel_lanes *lanes, struct reel_lane *lane)
{
	return paint_wait(lanes, lane) &&
	       (lanes->last_loss > lane->clock || paint_running(lanes, lane, lane->last_seen, lane->last_cpu)) &&
	       store_latest(lanes, lane);
}

void reel_lanes_release(struct reel_lanes *lanes)
{
	REEL_EACH(lane, &lanes->lanes)
		reel_vec_release(&lane->segments);
	reel_vec_release(&lanes->lanes);
}
