#include "analysis/diff/noise.h"

#include <math.h>

/* How often two runs of the same work may have any row of an event marked. */
#define FALSE_MARK_RATE 0.02
/* The same work never costs quite the same twice, however many samples measure it: caches and clocks differ. */
#define RUN_TO_RUN_SPREAD 0.025
#define LEAST_COUNT 8
#define LEAST_SPANS_FOR_A_MEAN 5

static double square(double value)
{
	return value * value;
}

/* Of a difference this large or larger, in either direction, between two normal variables. */
static double chance_of(double before, double after, double variance)
{
	variance += square(RUN_TO_RUN_SPREAD * (before + after) / 2);
	return variance > 0 ? erfc(fabs(after - before) / sqrt(2 * variance)) : 1;
}

/* A count of n varies by the root of n, and so does the sum that it stands for. */
static double counting_variance(struct reel_observation seen, double sum)
{
	return seen.count ? square(sum / seen.divisor) / seen.count : 0;
}

/* A few spans tell their own spread badly, which the second factor allows for, as Student's t does. */
static double variance_of_mean(struct reel_observation seen)
{
	double variance = fmax(seen.squares - square(seen.sum) / seen.count, 0) / (seen.count - 1);
	return variance / seen.count * square((seen.count - 1) / (seen.count - 3));
}

double reel_noise_chance(struct reel_observation before, struct reel_observation after, bool are_spans)
{
	double old = before.sum / before.divisor, new = after.sum / after.divisor;
	if (!are_spans)
		return chance_of(old, new, counting_variance(before, before.sum) + counting_variance(after, after.sum));
	// The total of spans changes with their number or with their mean, and must itself have changed too.
	double cause = chance_of(before.count / before.divisor, after.count / after.divisor,
				 counting_variance(before, before.count) + counting_variance(after, after.count));
	if (fmin(before.count, after.count) >= LEAST_SPANS_FOR_A_MEAN)
		cause = fmin(cause, chance_of(before.sum / before.count, after.sum / after.count,
					      variance_of_mean(before) + variance_of_mean(after)));
	return fmax(2 * cause, chance_of(old, new, 0));
}

bool reel_noise_can_judge(struct reel_observation before, struct reel_observation after)
{
	return before.count + after.count >= LEAST_COUNT;
}

double reel_noise_threshold(size_t rows)
{
	return FALSE_MARK_RATE / fmax((double)rows, 1);
}
