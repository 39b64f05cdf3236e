/* Counter values in samples (PERF_SAMPLE_READ). A file stores running totals; a pass turns them into steps. */
#pragma once

#include "format/sample.h"

struct reel_counter {
	const struct reel_event *event; // Borrowed; the sample's own if the value names none that is known.
	uint64_t id, value;
};

/** The values that a sample carries; 0 for most. perf shows each one with a non-zero step as a sample of its own. */
size_t reel_sample_counter_count(const struct reel_record *record);
struct reel_counter reel_sample_counter(const struct reel_record *record, size_t index);
/** Each overwrites a counter's id or value in `bytes`, which are the record's or a copy of them. */
void reel_counter_patch_id(const struct reel_record *record, uint8_t *bytes, size_t index, uint64_t id);
void reel_counter_patch_value(const struct reel_record *record, uint8_t *bytes, size_t index, uint64_t value);

/** The last total of each counter. Zeroed at the start of a file. */
struct reel_counter_totals {
	struct reel_table totals;
};

/** Each rewrites the values in `bytes`, which are the record's or a copy of them. Records must come in time order. */
struct reel_error *reel_counters_to_steps(struct reel_counter_totals *totals, const struct reel_record *record,
					  uint8_t *bytes);
struct reel_error *reel_counters_to_totals(struct reel_counter_totals *totals, const struct reel_record *record,
					   uint8_t *bytes);
void reel_counter_totals_release(struct reel_counter_totals *totals);
