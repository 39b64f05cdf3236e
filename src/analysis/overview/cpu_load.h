/* How busy each CPU was, in bins of time. Times count from the start of the first bin. */
#pragma once

#include "base/arith.h"

/** A majority vote. `thread` had the CPU for at least `held` of its `total`: its part since it took the lead. */
struct reel_cpu_holder {
	uint64_t lead, held, total;
	uint32_t thread;
};

struct reel_cpu_load {
	uint32_t cpus;
	size_t bins;
	uint64_t width;
	uint64_t *weights; // Owned; bin after bin, as time moves on for all CPUs together. NULL: nothing is kept.
	struct reel_cpu_holder *holders; // Owned; by CPU.
};

/** Uses about `budget` bins in all. False when memory runs out. */
bool reel_cpu_load_init(struct reel_cpu_load *load, uint32_t cpus, uint64_t duration, size_t budget);
void reel_cpu_load_add_time(struct reel_cpu_load *load, uint32_t cpu, uint32_t thread, uint64_t start, uint64_t end);
void reel_cpu_load_add_weight(struct reel_cpu_load *load, uint32_t cpu, uint32_t thread, uint64_t time,
			      uint64_t weight);
void reel_cpu_load_release(struct reel_cpu_load *load);

static inline uint64_t reel_cpu_load_at(const struct reel_cpu_load *load, uint32_t cpu, size_t bin)
{
	return load->weights[bin * load->cpus + cpu];
}
