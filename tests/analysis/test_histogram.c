#include "analysis/histogram.h"
#include "support/check.h"

enum { COUNT = 20000 };

static int compare(const void *a, const void *b)
{
	return REEL_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/** The values are of every magnitude. */
static void check_against_sorting(size_t exact_limit, bool is_exact)
{
	static uint64_t values[COUNT];
	uint64_t seed = exact_limit, octaves[REEL_HISTOGRAM_OCTAVES] = { 0 }, counts[REEL_HISTOGRAM_OCTAVES];
	REEL_LOCAL(reel_histogram) all = { .exact_limit = exact_limit };
	for (size_t i = 0; i < COUNT; i++) {
		values[i] = reel_random(&seed, 0) >> reel_random(&seed, 64);
		octaves[values[i] ? 64 - __builtin_clzll(values[i]) : 0]++;
		assert_true(reel_histogram_add(&all, values[i]));
	}
	qsort(values, COUNT, sizeof *values, compare);

	assert_int_equal(all.count, COUNT);
	assert_int_equal(all.min, values[0]);
	assert_int_equal(all.max, values[COUNT - 1]);
	assert_int_equal(all.total, UINT64_MAX);
	for (unsigned per_mille = 1; per_mille <= 1000; per_mille++) {
		uint64_t truth = values[COUNT / 1000 * per_mille - 1],
			 given = reel_histogram_percentile(&all, per_mille);
		assert_true((given > truth ? given - truth : truth - given) <= (is_exact ? 0 : truth / 256));
	}
	reel_histogram_octaves(&all, counts);
	assert_memory_equal(counts, octaves, sizeof counts);
}

static void percentiles_are_exact_up_to_the_limit(void **state)
{
	(void)state;
	check_against_sorting(COUNT, true);
}

static void percentiles_are_close_beyond_it(void **state)
{
	(void)state;
	check_against_sorting(100, false);
	check_against_sorting(COUNT - 1, false);
}

static void values_can_follow_a_percentile(void **state)
{
	(void)state;
	REEL_LOCAL(reel_histogram) histogram = { 0 };
	assert_int_equal(reel_histogram_percentile(&histogram, 500), 0);
	for (uint64_t value = 9; value > 0; value--) {
		assert_true(reel_histogram_add(&histogram, value));
		assert_int_equal(reel_histogram_percentile(&histogram, 500), (value + 9) / 2);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(percentiles_are_exact_up_to_the_limit),
		cmocka_unit_test(percentiles_are_close_beyond_it),
		cmocka_unit_test(values_can_follow_a_percentile),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
