#include "analysis/histogram.h"

/* Each power of two is cut into 128 buckets, so a bucket's middle is within 1/256 of all that it holds. */
enum {
	FINE_BITS = 7,
	FINE = 1 << FINE_BITS,
	BUCKETS = (64 - FINE_BITS + 1) * FINE,
	PER_MILLE = 1000,
};

static unsigned octave_of(uint64_t value)
{
	return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}

static size_t bucket_of(uint64_t value)
{
	unsigned shift = octave_of(value | FINE) - FINE_BITS - 1;
	return (size_t)shift * FINE + (value >> shift);
}

static uint64_t bucket_middle(size_t bucket)
{
	unsigned shift = bucket < FINE ? 0 : (unsigned)(bucket / FINE) - 1;
	return ((uint64_t)(bucket - (size_t)shift * FINE) << shift) + (UINT64_C(1) << shift >> 1);
}

static bool use_buckets(struct reel_histogram *histogram)
{
	if (histogram->buckets)
		return true;
	histogram->buckets = calloc(BUCKETS, sizeof *histogram->buckets);
	if (!histogram->buckets)
		return false;
	REEL_EACH(value, &histogram->values)
		histogram->buckets[bucket_of(*value)]++;
	reel_vec_release(&histogram->values);
	return true;
}

static bool keep(struct reel_histogram *histogram, uint64_t value)
{
	if (!histogram->buckets) {
		if (histogram->values.count < (histogram->exact_limit ? histogram->exact_limit : REEL_HISTOGRAM_EXACT))
			return reel_vec_push(&histogram->values, value);
		if (!use_buckets(histogram))
			return false;
	}
	histogram->buckets[bucket_of(value)]++;
	return true;
}

bool reel_histogram_add(struct reel_histogram *histogram, uint64_t value)
{
	if (!keep(histogram, value))
		return false;
	histogram->min = histogram->count ? REEL_MIN(histogram->min, value) : value;
	histogram->max = REEL_MAX(histogram->max, value);
	histogram->total = reel_add_saturating(histogram->total, value);
	histogram->count++;
	return true;
}

static int compare_values(const void *a, const void *b)
{
	return REEL_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

uint64_t reel_histogram_percentile(struct reel_histogram *histogram, unsigned per_mille)
{
	uint64_t count = histogram->count;
	uint64_t rank = count / PER_MILLE * per_mille + (count % PER_MILLE * per_mille + PER_MILLE - 1) / PER_MILLE;
	if (rank <= 1)
		return histogram->min;
	if (rank >= count)
		return histogram->max;
	if (!histogram->buckets) {
		if (histogram->sorted != histogram->values.count)
			reel_vec_sort(&histogram->values, compare_values);
		histogram->sorted = histogram->values.count;
		return histogram->values.items[rank - 1];
	}
	size_t bucket = 0;
	for (uint64_t below = 0; below + histogram->buckets[bucket] < rank; bucket++)
		below += histogram->buckets[bucket];
	uint64_t middle = REEL_MAX(bucket_middle(bucket), histogram->min);
	return REEL_MIN(middle, histogram->max);
}

void reel_histogram_octaves(const struct reel_histogram *histogram, uint64_t counts[REEL_HISTOGRAM_OCTAVES])
{
	for (size_t i = 0; i < REEL_HISTOGRAM_OCTAVES; i++)
		counts[i] = 0;
	REEL_EACH(value, &histogram->values)
		counts[octave_of(*value)]++;
	for (size_t i = 0; histogram->buckets && i < BUCKETS; i++)
		counts[octave_of(bucket_middle(i))] += histogram->buckets[i];
}

void reel_histogram_release(struct reel_histogram *histogram)
{
	reel_vec_release(&histogram->values);
	free(histogram->buckets);
	*histogram = (struct reel_histogram){ 0 };
}
