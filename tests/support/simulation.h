/*
 * A machine that exists only as arithmetic: rings for a recorder to drain, on a clock that moves when the recorder has
 * caught up. Each CPU runs one short-lived process after another, and every sample follows from its CPU and its number.
 */
#pragma once

#include <stdatomic.h>

#include "base/units.h"
#include "recorder/recorder.h"
#include "recorder/source.h"

#define REEL_SIMULATION_START REEL_SECONDS(100)
#define REEL_SIMULATION_EVENTS 7
#define REEL_SIMULATION_SLACK REEL_MS(2)
/** A process's EXIT is in the next CPU's ring, this long before its time is up. Samples go on after it. */
#define REEL_SIMULATION_EXIT_LEAD REEL_US(300)

struct reel_simulation {
	/* Set these, and zero the rest. */
	uint32_t cpus;
	uint64_t length, step;	  // Of the run, and between passes.
	uint64_t period;	  // Between a CPU's samples. Every eighth CPU is nearly idle.
	uint64_t lifetime;	  // Of a process.
	struct reel_range outage; // The task records of these times are lost. Counted from the start.
	bool is_held;		  // on_step may set it, to be called again before the clock moves.
	/** Optional: just before the run. */
	struct reel_error *(*on_ready)(struct reel_simulation *simulation);
	/** Optional: on the recorder's thread, each time before the clock moves. */
	void (*on_step)(struct reel_simulation *simulation, uint64_t elapsed);
	void *context;

	struct reel_ring_source source;
	struct reel_recorder *recorder; // While it runs.
	struct reel_meta *meta;
	struct reel_simulated_ring *rings;
	atomic_uint_least64_t now;
	atomic_bool is_stopped;
	bool has_files;
	struct reel_recorder_status status; // At the end.
};

/** Records it from start to end. `hook` may be NULL. */
struct reel_error *reel_simulation_record(struct reel_simulation *simulation, struct reel_recorder_settings settings,
					  const struct reel_recorder_hook *hook);

/** When a CPU takes its sample of that number. The sample's address is the number. */
uint64_t reel_simulation_time(const struct reel_simulation *simulation, uint32_t cpu, uint64_t number);
/** How many samples the CPU takes before `time`. */
uint64_t reel_simulation_count(const struct reel_simulation *simulation, uint32_t cpu, uint64_t time);
/** The name of the CPU's process at that time. It is also the path of what that has mapped, after "/sim/". */
struct reel_label reel_simulation_name(const struct reel_simulation *simulation, uint32_t cpu, uint64_t time);
