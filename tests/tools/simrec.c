/*
 * Runs the recorder on simulated rings, as fast as it can take them, and prints its totals as JSON.
 * usage: simrec none|window|snapshots|rotate CPUS SECONDS SAMPLES_PER_CPU_SECOND OUTPUT
 * "none" keeps nothing, and so shows the cost of the simulation itself.
 */
#include <inttypes.h>
#include <stdio.h>

#include "support/simulation.h"

#define WINDOW REEL_MS(250)
#define FILE_SIZE REEL_MIB(64)

static void count_samples(void *context, const struct reel_saved *saved)
{
	*(uint64_t *)context += saved->samples;
}

int main(int argc, char **argv)
{
	enum { MODE = 1, CPUS, SECONDS, RATE, OUTPUT, WORDS };
	if (argc != WORDS) {
		fprintf(stderr, "usage: simrec none|window|snapshots|rotate CPUS SECONDS RATE OUTPUT\n");
		return 2;
	}
	struct reel_simulation simulation = {
		.cpus = (uint32_t)strtoul(argv[CPUS], NULL, 10),
		.length = (uint64_t)(strtod(argv[SECONDS], NULL) * 1e9),
		.step = REEL_MS(20),
		.period = (uint64_t)(0.5e9 / strtod(argv[RATE], NULL)) * 2,
		.lifetime = REEL_MS(100),
	};
	bool has_window = !strcmp(argv[MODE], "window") || !strcmp(argv[MODE], "snapshots");
	struct reel_recorder_settings settings = {
		.output = strcmp(argv[MODE], "none") ? argv[OUTPUT] : NULL,
		.window = has_window ? WINDOW : 0,
		.budget = REEL_MIB(1024),
		.no_final_snapshot = has_window,
		.switch_time = strcmp(argv[MODE], "snapshots") ? 0 : 2 * WINDOW,
		.switch_size = has_window ? 0 : FILE_SIZE,
		.timestamp_names = true,
		.retention.max_files = 2,
		.interval = REEL_MS(5),
	};
	uint64_t saved = 0;
	struct reel_recorder_hook counter = { .context = &saved, .saved = count_samples };
	REEL_AUTO(reel_error) error = reel_simulation_record(&simulation, settings, &counter);
	if (error) {
		fprintf(stderr, "simrec: %s\n", error->message);
		return 1;
	}
	const struct reel_recorder_status *status = &simulation.status;
	printf("{\"samples\": %" PRIu64 ", \"saved\": %" PRIu64 ", \"dropped\": %" PRIu64 ", \"files\": %" PRIu64 "}\n",
	       status->samples, saved, status->dropped, status->snapshots + status->rotations);
	return 0;
}
