/*
 * The SURROUNDINGS feature: what a cut has to know of the time outside it, so that spans computed from the cut equal
 * those that --time selects from the whole. docs/format.md has the bytes.
 */
#pragma once

#include "format/record.h"

/** Events may be missing strictly between two times. An end of 0 means that there is no such stretch. */
struct reel_lost_stretch {
	uint64_t start, end;
};

struct reel_surroundings {
	struct reel_range range;			  // Of the cut. Spans count with their part in it.
	uint64_t begin, end;				  // Of the whole recording; 0 if not known.
	bool has_switch_records;			  // The whole recording has records of the type SWITCH.
	struct reel_lost_stretch loss_before, loss_after; // The nearest on either side.
	struct reel_bytes before, after;		  // Borrowed. Whole records in time order.
};

/** False if the feature is absent, malformed or of a later version. The records point into the meta. */
bool reel_surroundings_decode(const struct reel_meta *meta, struct reel_surroundings *surroundings);
void reel_surroundings_encode(const struct reel_surroundings *surroundings, struct reel_buffer *out);
/** Takes the first record off `rest`. False at the end, or at damage. */
bool reel_surroundings_next(const struct reel_meta *meta, struct reel_bytes *rest, struct reel_record *record);

/** Whether it is a tracepoint or a probe, from which spans are usually made. */
bool reel_event_marks_moments(const struct reel_event *event);
/** Of those, the scheduler's frequent ones that no preset reads. Surroundings leave them out. */
bool reel_surroundings_omit(const struct reel_event *event);
/** Whether a recording has such events or switch records, so that a cut of it needs surroundings. */
bool reel_surroundings_matter(const struct reel_meta *meta);
