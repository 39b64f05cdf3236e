/* A distribution of durations in bounded memory. A zeroed histogram is empty. */
#pragma once

#include "base/arith.h"
#include "base/vec.h"

#define REEL_HISTOGRAM_EXACT 8192
#define REEL_HISTOGRAM_OCTAVES 65

struct reel_histogram {
	uint64_t count, total, min, max; // Always exact; the total saturates.
	size_t exact_limit;		 // Percentiles are exact up to this many values (0: REEL_HISTOGRAM_EXACT),
	REEL_VEC(uint64_t) values;
	uint64_t *buckets; // and beyond that within 0.4%. Owned; NULL until then.
	size_t sorted;	   // How many values there were when they were last sorted.
};

/** False when memory runs out. */
bool reel_histogram_add(struct reel_histogram *histogram, uint64_t value);
/** The least value that at least `per_mille` thousandths of all are at or below: 500 is the median. 0 if empty. */
uint64_t reel_histogram_percentile(struct reel_histogram *histogram, unsigned per_mille);
/** Exact counts by power of two: octave 0 holds 0, and octave n the values from 2^(n-1) up to 2^n - 1. */
void reel_histogram_octaves(const struct reel_histogram *histogram, uint64_t counts[REEL_HISTOGRAM_OCTAVES]);
void reel_histogram_release(struct reel_histogram *histogram);
