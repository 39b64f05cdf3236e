/* What the scan leaves behind for the passes. */
#pragma once

#include "order/deferred.h"
#include "order/recording.h"

/** A few kilobytes of whole records. */
struct reel_stretch {
	uint64_t position;
	uint64_t first_time, last_time; // The least and the greatest key time in it.
	uint32_t size;
	bool is_untimed;       // None of its records has a time of its own, so it takes the last of the one before.
	bool has_samples_left; // That an early pass did not take (order/early_pass.h).
	bool is_unseen;	       // It is a block of the file's index, which the scan has not read (order/unseen.h).
};

/** Whether the record, with its shifted time, is one that the index allows in that unseen stretch. */
static inline bool reel_stretch_allows(const struct reel_stretch *stretch, const struct reel_record *record)
{
	if (record->type != REEL_RECORD_SAMPLE && record->type != REEL_RECORD_SWITCH &&
	    record->type != REEL_RECORD_SWITCH_CPU_WIDE)
		return record->type == REEL_RECORD_FINISHED_ROUND;
	return stretch->first_time <= record->key.time && record->key.time <= stretch->last_time;
}

struct reel_stretches {
	struct reel_stretch *items; // Owned; a vector as in base/vec.h, in order of position.
	size_t count, capacity;
};

/**
 * Round markers, and task records in a file without sample_id_all, have no time, but their place means something.
 * They take the time of the record before them. Other records with no time apply from the start.
 */
static inline bool reel_record_inherits_time(const struct reel_record *record)
{
	return record->type == REEL_RECORD_FINISHED_ROUND ||
	       (record->type < REEL_RECORD_KERNEL_END && record->type != REEL_RECORD_SAMPLE &&
		!record->event->layout.trailer_time);
}

struct reel_part_index {
	struct reel_batch changes; // Task records that are not in the timeline yet, with their bytes in its arena.
	struct reel_deferred deferred;
	REEL_VEC(struct reel_stretch) descriptions; // Description records that came after the first sample.
	uint64_t scanned_until;			    // The position where the next record starts.
	bool is_lost;				    // Or else, where damage goes on.
	uint64_t newest_time, newest_at_round;	    // So far, and at the last round marker.
	uint64_t promised_time;			    // The markers say that nothing older than this is still to come.
	size_t listed_damage;			    // These three are the input's, as they were before the scan.
	uint64_t damage_count, damaged_bytes;
	const struct reel_part *first_of_rotation; // Borrowed; NULL unless it continues another (order/rotation.h).
};

/** Moves the task records up to and including `time` into the part's timeline. */
struct reel_error *reel_part_apply_changes(struct reel_part *part, uint64_t time);
void reel_part_index_free(struct reel_part_index *index);

struct reel_recording_index {
	struct reel_stretches stretches;
	struct reel_range range;	 // Passes must stay within it.
	struct reel_spill *sorted;	 // Owned; for a shuffled recording, see order/presort.h.
	struct reel_stretches in_sorted; // Their positions are offsets in that spill.
	struct reel_table unseen_flaws;	 // The positions of those that passes have found.
	bool was_streamed;
};
