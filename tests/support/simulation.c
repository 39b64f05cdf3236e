#include "support/simulation.h"

#include <stdio.h>

#include "format/features.h"
#include "format/sample.h"
#include "format/task_records.h"

#define MAP_START 0x400000
#define MAP_LENGTH 0x1000
#define MAX_WAITING_BYTES REEL_MIB(16)

enum { IDLE_SHARE = 8, IDLE_SLOWDOWN = 40, FIRST_PID = 100, PID_REUSE = 3, SAMPLE_SIZE = 64, EARLY_SAMPLE = 5 };

struct reel_simulated_ring {
	struct reel_ring ring;
	uint64_t next; // A sample's number; in a task ring, two for each generation: its birth, then an EXIT.
	uint64_t lost;
};

static struct reel_simulation *simulation_of(struct reel_ring_source *source)
{
	return REEL_CONTAINER(source, struct reel_simulation, source);
}

static uint64_t period_of(const struct reel_simulation *simulation, uint32_t cpu)
{
	return simulation->period * (cpu % IDLE_SHARE == IDLE_SHARE - 1 ? IDLE_SLOWDOWN : 1);
}

uint64_t reel_simulation_time(const struct reel_simulation *simulation, uint32_t cpu, uint64_t number)
{
	// Odd, while task records have even times, so that the truth needs no rule for ties.
	return REEL_SIMULATION_START + number * period_of(simulation, cpu) +
	       (cpu * UINT64_C(7919) % simulation->period | 1);
}

uint64_t reel_simulation_count(const struct reel_simulation *simulation, uint32_t cpu, uint64_t time)
{
	uint64_t first = reel_simulation_time(simulation, cpu, 0), period = period_of(simulation, cpu);
	time = REEL_MIN(time, REEL_SIMULATION_START + simulation->length);
	return time <= first ? 0 : (time - first + period - 1) / period;
}

static uint64_t generation_at(const struct reel_simulation *simulation, uint64_t time)
{
	return (time - REEL_SIMULATION_START) / simulation->lifetime;
}

static uint32_t pid_of(const struct reel_simulation *simulation, uint32_t cpu, uint64_t generation)
{
	return FIRST_PID + cpu + (uint32_t)(generation % PID_REUSE) * simulation->cpus;
}

struct reel_label reel_simulation_name(const struct reel_simulation *simulation, uint32_t cpu, uint64_t time)
{
	struct reel_label name;
	snprintf(name.text, sizeof name.text, "p%u.%u", cpu, (unsigned)generation_at(simulation, time));
	return name;
}

static void add_birth(const struct reel_simulation *simulation, uint32_t cpu, uint64_t alive_at, uint64_t stamp,
		      struct reel_buffer *out)
{
	const struct reel_event *event = simulation->meta->events.items[0];
	uint32_t pid = pid_of(simulation, cpu, generation_at(simulation, alive_at));
	struct reel_origin origin = { .pid = pid, .tid = pid, .cpu = cpu, .time = stamp };
	struct reel_label name = reel_simulation_name(simulation, cpu, alive_at);
	char path[sizeof name.text + 8];
	snprintf(path, sizeof path, "/sim/%s", name.text);
	reel_fork_encode(&(struct reel_fork_record){ REEL_RECORD_FORK, 0, pid, 1, pid, 1, stamp }, event, &origin, out);
	reel_comm_encode(&(struct reel_comm_record){ REEL_MISC_COMM_EXEC, pid, pid, name.text }, event, &origin, out);
	struct reel_mmap_record map = {
		.type = REEL_RECORD_MMAP2,
		.misc = PERF_RECORD_MISC_USER,
		.pid = pid,
		.tid = pid,
		.start = MAP_START,
		.length = MAP_LENGTH,
		.path = path,
	};
	reel_mmap_encode(&map, event, &origin, out);
}

static void add_task_records(const struct reel_simulation *simulation, struct reel_simulated_ring *ring, uint64_t time,
			     struct reel_buffer *out)
{
	const struct reel_event *event = simulation->meta->events.items[0];
	uint32_t cpu = ring->ring.cpu;
	if (ring->next % 2 == 0) {
		add_birth(simulation, cpu, time, time, out);
		return;
	}
	uint32_t pid = pid_of(simulation, (cpu + simulation->cpus - 1) % simulation->cpus, ring->next / 2);
	struct reel_origin origin = { .pid = pid, .tid = pid, .cpu = cpu, .time = time };
	reel_fork_encode(&(struct reel_fork_record){ REEL_RECORD_EXIT, 0, pid, 1, pid, 1, time }, event, &origin, out);
}

static void note_time(struct reel_drained *drained, uint64_t time)
{
	drained->min_time = drained->records++ ? REEL_MIN(drained->min_time, time) : time;
	drained->max_time = REEL_MAX(drained->max_time, time);
}

static void drain_tasks(const struct reel_simulation *simulation, struct reel_simulated_ring *ring, uint64_t until,
			struct reel_buffer *out, struct reel_drained *drained)
{
	for (; !(drained->more = out->size > REEL_RING_MIN_ROOM / 2); ring->next++) {
		uint64_t elapsed =
			(ring->next + 1) / 2 * simulation->lifetime - ring->next % 2 * REEL_SIMULATION_EXIT_LEAD;
		if (REEL_SIMULATION_START + elapsed >= until)
			break;
		if (elapsed >= simulation->outage.start && elapsed < simulation->outage.end) {
			ring->lost++;
			continue;
		}
		add_task_records(simulation, ring, REEL_SIMULATION_START + elapsed, out);
		note_time(drained, REEL_SIMULATION_START + elapsed);
	}
	if (!ring->lost)
		return;
	struct reel_origin origin = { .cpu = ring->ring.cpu, .time = until };
	reel_lost_encode(ring->lost, simulation->meta->events.items[0], &origin, out);
	note_time(drained, until);
	drained->lost = ring->lost;
	ring->lost = 0;
}

static void drain_samples(const struct reel_simulation *simulation, struct reel_simulated_ring *ring, uint64_t until,
			  uint8_t *out, size_t room, struct reel_drained *drained)
{
	uint32_t cpu = ring->ring.cpu;
	uint64_t count = reel_simulation_count(simulation, cpu, until) - ring->next;
	drained->more = count > room / SAMPLE_SIZE;
	count = REEL_MIN(count, room / SAMPLE_SIZE);
	for (uint64_t at = 0; at < count; at++) {
		// As when an interrupt stores its sample before the one that it interrupted.
		bool is_swapped = count > EARLY_SAMPLE && at / 2 == EARLY_SAMPLE / 2;
		uint64_t number = ring->next + (at ^ is_swapped), time = reel_simulation_time(simulation, cpu, number);
		uint32_t pid = pid_of(simulation, cpu, generation_at(simulation, time));
		struct {
			struct perf_event_header header;
			uint64_t id, ip;
			uint32_t pid, tid;
			uint64_t time, address;
			uint32_t cpu, reserved;
			uint64_t period;
		} sample = {
			{ REEL_RECORD_SAMPLE, PERF_RECORD_MISC_USER, SAMPLE_SIZE },
			1 + (number + cpu) % REEL_SIMULATION_EVENTS,
			MAP_START + number % MAP_LENGTH,
			pid,
			pid,
			time,
			number,
			cpu,
			0,
			1,
		};
		memcpy(out + at * SAMPLE_SIZE, &sample, SAMPLE_SIZE);
		note_time(drained, time);
	}
	ring->next += count;
	drained->samples = count;
	drained->size = count * SAMPLE_SIZE;
}

static void drain(struct reel_ring_source *source, size_t index, uint8_t *out, size_t room,
		  struct reel_drained *drained)
{
	struct reel_simulation *simulation = simulation_of(source);
	struct reel_simulated_ring *ring = &simulation->rings[index];
	uint64_t until = REEL_MIN(atomic_load(&simulation->now), REEL_SIMULATION_START + simulation->length);
	*drained = (struct reel_drained){ 0 };
	if (ring->ring.kind == REEL_RING_SAMPLES) {
		// Samples reach their ring later than the EXIT that follows them reaches another.
		uint64_t delay = atomic_load(&simulation->is_stopped) ? 0 : REEL_SIMULATION_SLACK / 2;
		drain_samples(simulation, ring, until - delay, out, room, drained);
		return;
	}
	REEL_LOCAL(reel_buffer) records = { 0 };
	drain_tasks(simulation, ring, until, &records, drained);
	drained->size = records.size;
	if (records.size)
		memcpy(out, records.data, records.size);
}

static const struct reel_ring *ring_at(struct reel_ring_source *source, size_t index)
{
	return &simulation_of(source)->rings[index].ring;
}

static uint64_t now(struct reel_ring_source *source)
{
	return atomic_load(&simulation_of(source)->now);
}

static struct reel_error *describe(struct reel_ring_source *source, uint64_t time, bool with_kernel,
				   struct reel_buffer *out)
{
	(void)with_kernel;
	const struct reel_simulation *simulation = simulation_of(source);
	// Records of this very moment have not been drained, and may yet be lost.
	uint64_t alive_at = REEL_MAX(now(source) - 1, REEL_SIMULATION_START);
	for (uint32_t cpu = 0; cpu < simulation->cpus; cpu++)
		add_birth(simulation, cpu, alive_at, time, out);
	return NULL;
}

static struct reel_error *start(struct reel_ring_source *source)
{
	atomic_store(&simulation_of(source)->is_stopped, false);
	return NULL;
}

static struct reel_error *enable(struct reel_ring_source *source, const char *event, bool on)
{
	(void)source;
	return reel_error_new(REEL_ERR_UNSUPPORTED, "a simulation cannot turn %s %s", event ?: "events",
			      on ? "on" : "off");
}

static struct reel_error *poll_cpus(struct reel_ring_source *source, bool *gap)
{
	(void)source;
	*gap = false;
	return NULL;
}

static void check_target(struct reel_ring_source *source, struct reel_target_state *state)
{
	(void)source;
	state->is_finished = false;
}

static void stop(struct reel_ring_source *source)
{
	atomic_store(&simulation_of(source)->is_stopped, true);
}

static struct reel_error *move_clock(void *context, uint64_t watermark)
{
	struct reel_simulation *simulation = context;
	uint64_t time = atomic_load(&simulation->now), end = REEL_SIMULATION_START + simulation->length;
	struct reel_recorder_status status;
	reel_recorder_status(simulation->recorder, &status);
	bool is_behind = simulation->has_files ? status.coverage.end + 4 * simulation->step < watermark :
						 status.memory > status.budget + MAX_WAITING_BYTES;
	if (watermark + REEL_SIMULATION_SLACK < time || time >= end || is_behind)
		return NULL;
	if (simulation->on_step)
		simulation->on_step(simulation, time - REEL_SIMULATION_START);
	if (simulation->is_held)
		return NULL;
	atomic_store(&simulation->now, REEL_MIN(time + simulation->step, end));
	if (time + simulation->step >= end)
		reel_recorder_stop(simulation->recorder);
	return NULL;
}

static struct reel_error *describe_events(struct reel_meta *meta, uint32_t cpus)
{
	for (uint64_t index = 0; index < REEL_SIMULATION_EVENTS; index++) {
		struct reel_attr attr = {
			.type = PERF_TYPE_SOFTWARE,
			.config = index,
			.sample_period = 1,
			.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
				       PERF_SAMPLE_ADDR | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD,
			.flags = UINT64_C(1) << REEL_ATTR_SAMPLE_ID_ALL,
		};
		struct reel_event *event;
		REEL_TRY(reel_meta_add_event(meta, &attr, NULL, &event));
		REEL_TRY(reel_meta_add_id(meta, event, index + 1));
	}
	REEL_TRY(reel_meta_set_string(meta, REEL_FEATURE_HOSTNAME, "simulation"));
	return reel_meta_set_cpus(meta, cpus, cpus);
}

static void lay_out_rings(struct reel_simulation *simulation)
{
	static const struct reel_ring_source_calls calls = {
		ring_at, drain, now, describe, start, enable, poll_cpus, check_target, stop,
	};
	enum { CPUS_PER_NODE = 256 };
	size_t count = 2 * (size_t)simulation->cpus;
	for (size_t index = 0; index < count; index++) {
		bool is_tasks = index < simulation->cpus;
		uint32_t cpu = (uint32_t)(is_tasks ? index : index - simulation->cpus);
		simulation->rings[index] = (struct reel_simulated_ring){
			.ring = { is_tasks ? REEL_RING_TASKS : REEL_RING_SAMPLES, cpu, cpu / CPUS_PER_NODE, -1,
				  REEL_MIB(64) },
			.next = is_tasks, // The first processes are there already.
		};
	}
	simulation->source = (struct reel_ring_source){
		.calls = &calls, .meta = simulation->meta, .ring_count = count, .target_fd = -1
	};
}

struct reel_error *reel_simulation_record(struct reel_simulation *simulation, struct reel_recorder_settings settings,
					  const struct reel_recorder_hook *hook)
{
	REEL_AUTO(reel_meta) meta = simulation->meta = reel_meta_new(false);
	REEL_AUTO_FREE struct reel_simulated_ring *rings = simulation->rings =
		calloc(2 * (size_t)simulation->cpus, sizeof *rings);
	REEL_TRY_ALLOC(meta && rings);
	REEL_TRY(describe_events(meta, simulation->cpus));
	lay_out_rings(simulation);
	atomic_store(&simulation->now, REEL_SIMULATION_START);
	simulation->has_files = settings.output && !settings.window;

	settings.no_keeper = true;
	settings.slack = REEL_SIMULATION_SLACK;
	settings.interval = settings.interval ?: REEL_US(300);
	REEL_AUTO(reel_recorder) recorder = NULL;
	REEL_TRY(reel_recorder_new(&settings, &simulation->source, &recorder));
	simulation->recorder = recorder;
	if (simulation->on_ready)
		REEL_TRY(simulation->on_ready(simulation));
	if (hook)
		REEL_TRY(reel_recorder_add_hook(recorder, hook));
	REEL_TRY(reel_recorder_add_hook(recorder,
					&(struct reel_recorder_hook){ .context = simulation, .tick = move_clock }));
	struct reel_error *error = reel_recorder_run(recorder);
	reel_recorder_status(recorder, &simulation->status);
	simulation->recorder = NULL;
	simulation->length = atomic_load(&simulation->now) - REEL_SIMULATION_START; // Less, if it was stopped.
	return error;
}
