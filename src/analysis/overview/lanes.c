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
	reel_cpu_load_add_time(lanes->load, cpu, (uint32_t)(lane - lanes->lanes.items), lane->clock, end);
	return paint(lanes, lane, REEL_STATE_RUNNING, end);
}

bool reel_lanes_wait(struct reel_lanes *lanes, struct reel_lane *lane, const struct reel_wait *wait)
{
	lane->is_followed = true;
	if (lanes->last_loss <= lane->clock && !paint_running(lanes, lane, wait->left, wait->cpu))
		return false;
	if (!lane->latest.end || wait->left > lane->clock)
		lane->clock = wait->left;
	lane->has_clock = true;
	lane->ends_blocked = wait->ready == wait->back;
	if (!paint(lanes, lane, REEL_STATE_BLOCKED, wait->ready) || !paint(lanes, lane, REEL_STATE_WAITING, wait->back))
		return false;
	if (REEL_UNLIKELY(lanes->count > lanes->budget))
		reel_lanes_fit(lanes);
	return true;
}

bool reel_lanes_wake(struct reel_lanes *lanes, struct reel_lane *lane, uint64_t woken, uint64_t back)
{
	if (!lane->ends_blocked || lane->clock != back || back - woken >= lane->latest.times[REEL_STATE_BLOCKED])
		return true;
	lane->ends_blocked = false;
	lane->latest.times[REEL_STATE_BLOCKED] -= back - woken;
	lane->latest.end = lane->clock = woken;
	return paint(lanes, lane, REEL_STATE_WAITING, back);
}

static bool paint_last_run(struct reel_lanes *lanes, struct reel_lane *lane)
{
	return lanes->last_loss > lane->clock || paint_running(lanes, lane, lane->last_seen, lane->last_cpu);
}

bool reel_lanes_interrupt(struct reel_lanes *lanes)
{
	REEL_EACH(lane, &lanes->lanes) {
		if (!paint_last_run(lanes, lane))
			return false;
		lane->has_clock = false;
	}
	return true;
}

bool reel_lanes_close(struct reel_lanes *lanes, struct reel_lane *lane)
{
	return paint_last_run(lanes, lane) && store_latest(lanes, lane);
}

void reel_lanes_release(struct reel_lanes *lanes)
{
	REEL_EACH(lane, &lanes->lanes)
		reel_vec_release(&lane->segments);
	reel_vec_release(&lanes->lanes);
}
