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

static double step_of(struct reel_observation seen)
{
	return (seen.count ? seen.sum / seen.count : seen.weight) / seen.divisor;
}

/*
 * A count of n varies by the root of n, and so does the sum that it stands for. Where a sample weighs more on one side,
 * that side may have few or none by chance, so the counts that equal costs would have given are considered too.
 */
static double chance_of_counts(struct reel_observation before, struct reel_observation after)
{
	double old_step = step_of(before), new_step = step_of(after);
	double as_seen = before.count * square(old_step) + after.count * square(new_step);
	double if_equal = (before.count + after.count) * old_step * new_step;
	return chance_of(before.sum / before.divisor, after.sum / after.divisor, fmax(as_seen, if_equal));
}

static struct reel_observation number_alone(struct reel_observation spans)
{
	return (struct reel_observation){ spans.count, spans.count, .weight = 1, .divisor = spans.divisor };
}

/* A few spans tell their own spread badly, which the second factor allows for, as Student's t does. */
static double variance_of_mean(struct reel_observation seen)
{
	double variance = fmax(seen.squares - square(seen.sum) / seen.count, 0) / (seen.count - 1);
	return variance / seen.count * square((seen.count - 1) / (seen.count - 3));
}

double reel_noise_chance(struct reel_observation before, struct reel_observation after, bool are_spans)
{
	if (!are_spans)
		return chance_of_counts(before, after);
	// The total of spans changes with their number or with their mean, and must itself have changed too.
	double cause = chance_of_counts(number_alone(before), number_alone(after));
	if (fmin(before.count, after.count) >= LEAST_SPANS_FOR_A_MEAN)
		cause = fmin(cause, chance_of(before.sum / before.count, after.sum / after.count,
					      variance_of_mean(before) + variance_of_mean(after)));
	return fmax(2 * cause, chance_of(before.sum / before.divisor, after.sum / after.divisor, 0));
}

bool reel_noise_can_judge(struct reel_observation before, struct reel_observation after)
{
	return before.count + after.count >= LEAST_COUNT;
}

double reel_noise_threshold(size_t rows)
{
	return FALSE_MARK_RATE / fmax((double)rows, 1);
}
