/*
 * Any number of inputs, read as one stream. Open it, scan it once, then run any number of passes. The scan reads every
 * input on all threads, and leaves the totals, a timeline of tasks for each input, and an index that gives the least
 * and greatest time of every few kilobytes. A pass cuts time into buckets; each thread reads and sorts one bucket as a
 * batch, and carries it through the pass's stages. One thread at a time may call these functions.
 */
#pragma once

#include "order/batch.h"
#include "store/input.h"
#include "tasks/tasks.h"

/** A record's position is its part's number above these bits, and its position in that part's source below them. */
#define REEL_PART_SHIFT 48
#define REEL_MAX_PARTS 65535

static inline uint64_t reel_position_in_source(uint64_t position)
{
	return position & ((UINT64_C(1) << REEL_PART_SHIFT) - 1);
}

/** A shifted time stays a time: it does not wrap, and does not become 0. */
static inline uint64_t reel_time_shifted(uint64_t time, int64_t shift)
{
	if (REEL_LIKELY(!shift) || !time || time >= REEL_FAKE_TIME)
		return time;
	uint64_t moved = shift > 0 ? reel_add_saturating(time, shift) : reel_sub_saturating(time, -(uint64_t)shift);
	return REEL_MAX(REEL_MIN(moved, REEL_FAKE_TIME - 1), 1);
}

struct reel_tally {
	uint64_t samples;		// SAMPLE records.
	uint64_t period;		// The sum of their periods.
	uint64_t first_time, last_time; // Of the samples with real times; both 0 if there are none.
};

static inline void reel_tally_merge(struct reel_tally *sum, const struct reel_tally *more)
{
	sum->samples += more->samples;
	sum->period += more->period;
	if (more->last_time && (!sum->first_time || more->first_time < sum->first_time))
		sum->first_time = more->first_time;
	sum->last_time = REEL_MAX(sum->last_time, more->last_time);
}

struct reel_cpu_tally {
	struct reel_tally tally;
	uint64_t lost, throttles;
};

/**
 * What the scan counted: in the whole input, unless a range let it seek. Selectors play no part. With `trusts_indexes`,
 * only the samples and times of `all` are sure to be whole. The other counts of samples, switches and round markers
 * then only tell whether there are any.
 */
struct reel_totals {
	struct reel_tally all;
	REEL_VEC(struct reel_tally) events;	// By event index.
	REEL_VEC(struct reel_cpu_tally) cpus;	// By CPU, for the records that name theirs.
	uint64_t records[REEL_RECORD_USER_END]; // By type.
	uint64_t unknown_records;		// Of types that we do not know.
	uint64_t orphan_records;		// With an id that no event has; passes leave them out.
	uint64_t lost_records, lost_samples;	// Summed from LOST and from LOST_SAMPLES; see reel_totals_lost.
};

/** How many events were lost. Both kinds of record can describe the same losses, so this is not their sum. */
uint64_t reel_totals_lost(const struct reel_totals *totals);

/** One input of a recording. Each has a timeline of its own, so that no unrelated input changes its names. */
struct reel_part {
	struct reel_input *input; // Owned.
	struct reel_tasks *tasks; // Owned, in HISTORY mode. It knows every record up to the end of the current batch.
	struct reel_totals totals;
	int64_t shift; // Set before the scan: added to each non-zero key time, to align clocks. The bytes keep theirs.
	bool lacks_timeline;	       // See reel_recording_skip_timelines.
	struct reel_part_index *index; // Owned.
};

struct reel_recording {
	REEL_VEC(struct reel_part) parts;
	REEL_VEC(const struct reel_event *) kinds; // The first event of each kind; borrowed.
	unsigned threads;			   // batch->thread is below this.
	const struct reel_observer *observer;	   // Borrowed.
	uint64_t late_records;			   // In a stream: delivered after later ones.
	struct reel_recording_index *index;	   // Owned.
	bool is_for_sums; // Set before the scan: no pass will need time order, so a coarser index will do.
	/**
	 * Set instead of scanning, if reel_recording_can_read_once. If the first pass is over all samples in any
	 * order, with no serial stage, it runs along with the scan. It may fail with REEL_ERR_REPEAT: all that its
	 * stages learnt is then void, and the recording is scanned as usual.
	 */
	bool reads_once;
	bool trusts_indexes; // As in the options.
	bool is_scanned;
	bool is_streaming; // The scan runs along with the one pass, so totals are final only after it.
};

struct reel_recording_options {
	struct reel_input_options input;
	unsigned threads; // 0: all usable CPUs.
	bool stream;	  // There will be one pass: for a lone pipe, deliver by rounds instead of waiting for its end.
	/** The scan skips the blocks that a file's index describes well enough. Damage in them shows after a pass. */
	bool trusts_indexes;
};

struct reel_error *reel_recording_open(const char *const *paths, size_t count,
				       const struct reel_recording_options *options, struct reel_recording **out);
void reel_recording_free(struct reel_recording *recording);
REEL_DEFINE_AUTO(reel_recording)

/** Call this after adding events to a part's meta, to give them their kind and input. */
struct reel_error *reel_recording_list_events(struct reel_recording *recording);

/**
 * Call this before the scan, for memory that does not grow with the number of tasks that have come and gone. Each
 * part's tasks are then in PRESENT mode and empty, for a serial stage to apply the task records to.
 */
struct reel_error *reel_recording_skip_timelines(struct reel_recording *recording);

/** The times of the first and last sample. It scans everything, and so ends streaming, unless indexes tell. */
struct reel_error *reel_recording_bounds(struct reel_recording *recording, uint64_t *first, uint64_t *last);
/** With a time index, reads only what passes within `range` will need. Does nothing if the scan is done. */
struct reel_error *reel_recording_scan(struct reel_recording *recording, struct reel_range range);
/** Whether a pass over samples can take the place of the scan; see `reads_once`. */
bool reel_recording_can_read_once(const struct reel_recording *recording);
/** Scans again if the scan left out part of `range`. That replaces the totals and the timelines. */
struct reel_error *reel_recording_widen(struct reel_recording *recording, struct reel_range range);

/** Whether samples carry counter values. Every pass that is not `as_stored` then goes in order. */
bool reel_recording_reads_counters(const struct reel_recording *recording);

enum reel_order {
	REEL_ORDER_ANY,	 // The fastest, for sums.
	REEL_ORDER_TIME, // By key.
	REEL_ORDER_FILE, // By position.
};

#define REEL_MAX_STAGES 8

struct reel_pass {
	enum reel_order order;
	struct reel_range range; // Of key times. With an end of 0, everything.
	bool samples_only;
	const bool *kinds; // Borrowed; by event kind, whose samples are wanted. NULL: all.
	/**
	 * Records exactly as stored. Otherwise deferred call chains are stitched into their samples, counter values
	 * are steps instead of totals, and the records that describe a pipe (its attrs and features) are left out.
	 */
	bool as_stored;
	/** The range may start before the scan's. Of that part, only the records that hold state are sure to come. */
	bool reaches_back;
	const char *phase; // For progress.
	struct reel_stage stages[REEL_MAX_STAGES];
	size_t stage_count;
};

static inline void reel_pass_add(struct reel_pass *pass, struct reel_stage stage)
{
	if (pass->stage_count < REEL_MAX_STAGES)
		pass->stages[pass->stage_count] = stage;
	pass->stage_count++; // Too many make the run fail.
}

/** Scans first if that has not been done. The sequence of records does not depend on the number of threads. */
struct reel_error *reel_recording_run(struct reel_recording *recording, const struct reel_pass *pass);

static inline const struct reel_tasks *reel_recording_tasks(const struct reel_recording *recording,
							    const struct reel_record *record)
{
	return recording->parts.items[record->event->input].tasks;
}

/** The file and offset where a record is stored; for a compressed one, those of the record that holds its start. */
void reel_recording_locate(const struct reel_recording *recording, const struct reel_record *record, const char **file,
			   uint64_t *offset);
