/* The lanes of threads and of CPUs, as the page holds them. */
#include <math.h>

#include "page/page_parts.h"

enum { FULL_LEVEL = 255 };
/** A thread's name and ids take about as much room as this many segments. */
enum { SEGMENTS_PER_THREAD = 16 };

struct listed_lane {
	const struct reel_lane *lane;
	const struct reel_grouped_thread *thread;
	uint64_t active; // Time spent running or waiting for a CPU.
};

/** Whatever is there at all gets at least 1. */
static uint64_t level_of(uint64_t part, uint64_t whole)
{
	return part ? (uint64_t)fmax(1, round(FULL_LEVEL * fmin(1, (double)part / (double)whole))) : 0;
}

static int busiest_first(const void *left, const void *right)
{
	const struct listed_lane *a = left, *b = right;
	return a->active != b->active ? REEL_COMPARE(b->active, a->active) : REEL_COMPARE(a->lane, b->lane);
}

static void write_thread(struct reel_json *json, const struct listed_lane *listed)
{
	reel_json_open(json, NULL, '{');
	reel_json_i64(json, "pid", (int32_t)listed->thread->pid);
	reel_json_u64(json, "tid", listed->thread->tid);
	reel_json_string(json, "name", listed->thread->comm);
	reel_json_u64(json, "segments", listed->lane->segments.count);
	reel_json_close(json, '}');
}

static void write_segments(struct reel_page_data *data, const struct listed_lane *lanes, size_t count)
{
	static const char *const state_names[REEL_THREAD_STATES] = { "running", "waiting", "blocked" };
	for (size_t i = 0; i < count; i++)
		REEL_EACH(segment, &lanes[i].lane->segments)
			reel_column_add(data, segment->start -
						      (segment > lanes[i].lane->segments.items ? segment[-1].end : 0));
	reel_column_end(data, "gaps");
	for (size_t i = 0; i < count; i++)
		REEL_EACH(segment, &lanes[i].lane->segments)
			reel_column_add(data, segment->end - segment->start);
	reel_column_end(data, "lengths");
	for (int state = 0; state < REEL_THREAD_STATES; state++) {
		for (size_t i = 0; i < count; i++)
			REEL_EACH(segment, &lanes[i].lane->segments)
				reel_column_add(data, level_of(segment->times[state], segment->end - segment->start));
		reel_column_end(data, state_names[state]);
	}
}

static struct reel_error *write_threads(const struct reel_overview *overview, struct reel_page_data *data)
{
	REEL_LOCAL_VEC(struct listed_lane) listed = { 0 };
	for (size_t i = 0; i < overview->lanes.lanes.count; i++) {
		struct listed_lane one = { &overview->lanes.lanes.items[i], &overview->groups.threads.items[i], 0 };
		REEL_EACH(segment, &one.lane->segments)
			one.active += segment->times[REEL_STATE_RUNNING] + segment->times[REEL_STATE_WAITING];
		REEL_TRY_ALLOC(!one.lane->segments.count || reel_vec_push(&listed, one));
	}
	if (!listed.count) {
		reel_json_string(&data->json, "lanes", NULL);
		return NULL;
	}
	reel_vec_sort(&listed, busiest_first);
	size_t shown = REEL_MIN(listed.count, overview->lanes.budget / SEGMENTS_PER_THREAD + 1);
	reel_json_open(&data->json, "lanes", '{');
	reel_json_u64(&data->json, "resolution", overview->lanes.resolution);
	reel_json_u64(&data->json, "omitted", listed.count - shown);
	reel_json_open(&data->json, "threads", '[');
	for (size_t i = 0; i < shown; i++)
		write_thread(&data->json, &listed.items[i]);
	reel_json_close(&data->json, ']');
	write_segments(data, listed.items, shown);
	reel_json_close(&data->json, '}');
	return NULL;
}

static uint64_t highest_load(const struct reel_cpu_load *load)
{
	uint64_t highest = 0;
	for (size_t i = 0; i < load->bins * load->cpus; i++)
		highest = REEL_MAX(highest, load->weights[i]);
	return highest;
}

static void write_holders(const struct reel_overview *overview, struct reel_json *json)
{
	reel_json_open(json, "holders", '[');
	for (uint32_t cpu = 0; cpu < overview->load.cpus; cpu++) {
		const struct reel_cpu_holder *holder = &overview->load.holders[cpu];
		if (holder->held <= holder->total / 2)
			continue;
		const struct reel_grouped_thread *thread = &overview->groups.threads.items[holder->thread];
		reel_json_open(json, NULL, '{');
		reel_json_u64(json, "cpu", cpu);
		reel_json_i64(json, "pid", (int32_t)thread->pid);
		reel_json_i64(json, "tid", (int32_t)thread->tid);
		reel_json_string(json, "name", thread->comm);
		reel_json_close(json, '}');
	}
	reel_json_close(json, ']');
}

static void write_cpus(const struct reel_overview *overview, struct reel_page_data *data)
{
	const struct reel_cpu_load *load = &overview->load;
	struct reel_json *json = &data->json;
	uint64_t highest = highest_load(load);
	if (!highest) {
		reel_json_string(json, "cpus", NULL);
		return;
	}
	enum reel_event_class class = reel_event_class(overview->load_source);
	bool is_share = class == REEL_CLASS_CLOCK || class == REEL_CLASS_SPAN;
	reel_json_open(json, "cpus", '{');
	reel_json_string(json, "source", class == REEL_CLASS_SPAN ? "context switches" : overview->load_source->name);
	reel_json_bool(json, "is_share", is_share);
	reel_json_u64(json, "count", load->cpus);
	reel_json_u64(json, "bin_ns", load->width);
	reel_json_u64(json, "bins", load->bins);
	for (uint32_t cpu = 0; cpu < load->cpus; cpu++)
		for (size_t bin = 0; bin < load->bins; bin++)
			reel_column_add(data,
					level_of(reel_cpu_load_at(load, cpu, bin), is_share ? load->width : highest));
	reel_column_end(data, "levels");
	write_holders(overview, json);
	reel_json_close(json, '}');
}

struct reel_error *reel_page_write_lanes(const struct reel_overview *overview, struct reel_page_data *data)
{
	write_cpus(overview, data);
	return write_threads(overview, data);
}
