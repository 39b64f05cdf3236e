/* Whether chance explains the difference between two costs. docs/diff.md describes the tests. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/** One row in one recording. */
struct reel_observation {
	double count, sum;
	double squares; // Of each span's duration; 0 for samples.
	double weight;	// What one sample of the event stands for there, for a row that has none; or 0.
	double divisor; // Seconds or spans that the recording covers; 1 if totals are compared.
};

/** The chance that two runs of the same work differ by this much. `are_spans`: the counts are exact. */
double reel_noise_chance(struct reel_observation before, struct reel_observation after, bool are_spans);
/** Whether there is enough of a row for any change in it to stand out. */
bool reel_noise_can_judge(struct reel_observation before, struct reel_observation after);
/** A chance below this is no noise, when `rows` rows are judged at once. */
double reel_noise_threshold(size_t rows);
