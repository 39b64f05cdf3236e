#include "analysis/overview/cpu_load.h"

#include <stdlib.h>

enum { FEWEST_BINS = 16, MOST_BINS = 8192 };

/** The first of 1, 2, 5, 10 and so on that is no less. */
static uint64_t round_up(uint64_t least)
{
	uint64_t power = 1;
	while (power * 5 < least)
		power *= 10;
	return power >= least ? power : power * 2 >= least ? power * 2 : power * 5;
}

bool reel_cpu_load_init(struct reel_cpu_load *load, uint32_t cpus, uint64_t duration, size_t budget)
{
	*load = (struct reel_cpu_load){ 0 };
	if (!cpus)
		return true;
	size_t most = REEL_MAX((size_t)FEWEST_BINS, REEL_MIN((size_t)MOST_BINS, budget / cpus));
	load->cpus = cpus;
	load->width = round_up(duration / most + 1);
	load->bins = (duration - 1) / load->width + 1;
	load->weights = calloc(load->bins * cpus, sizeof *load->weights);
	load->holders = calloc(cpus, sizeof *load->holders);
	return load->weights && load->holders;
}

static void vote(struct reel_cpu_holder *holder, uint32_t thread, uint64_t weight)
{
	holder->total += weight;
	if (holder->thread == thread) {
		holder->lead += weight;
		holder->held += weight;
	} else if (holder->lead >= weight) {
		holder->lead -= weight;
	} else {
		*holder = (struct reel_cpu_holder){ weight - holder->lead, weight, holder->total, thread };
	}
}

void reel_cpu_load_add_time(struct reel_cpu_load *load, uint32_t cpu, uint32_t thread, uint64_t start, uint64_t end)
{
	if (cpu >= load->cpus)
		return;
	vote(&load->holders[cpu], thread, reel_sub_saturating(end, start));
	for (size_t bin = start / load->width; start < end && bin < load->bins; bin++) {
		uint64_t until = REEL_MIN(end, (bin + 1) * load->width);
		load->weights[bin * load->cpus + cpu] += until - start;
		start = until;
	}
}

void reel_cpu_load_add_weight(struct reel_cpu_load *load, uint32_t cpu, uint32_t thread, uint64_t time, uint64_t weight)
{
	if (cpu >= load->cpus || time / load->width >= load->bins)
		return;
	vote(&load->holders[cpu], thread, weight);
	load->weights[time / load->width * load->cpus + cpu] += weight;
}

void reel_cpu_load_release(struct reel_cpu_load *load)
{
	free(load->weights);
	free(load->holders);
	*load = (struct reel_cpu_load){ 0 };
}
