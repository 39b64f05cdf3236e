/* For a rewrite: one description for the records of all inputs, and what each input's records must become. */
#pragma once

#include "rewrite/machines.h"
#include "rewrite/rewrite_options.h"

/** What becomes of one event of an input. */
struct reel_event_plan {
	/** A shallow copy of the output's event, whose `input` is the part: the slicer finds the timeline by it. */
	struct reel_event target;
	bool is_dropped; // Its samples are left out, and its other records go to event 0.
};

struct reel_part_plan {
	REEL_VEC(struct reel_event_plan) events; // By the input's index.
	struct reel_table ids;			 // The input's, to the output's.
	struct reel_machine_place place;
	bool keeps_bytes;   // Its records need no encoding,
	bool keeps_indexes; // and not even another event.
};

struct reel_rewrite_plan {
	const struct reel_recording *recording; // Borrowed.
	const struct reel_rewrite_edits *edits; // Borrowed.
	struct reel_meta *meta;			// Owned.
	REEL_VEC(struct reel_part_plan) parts;
	bool drops_events;
};

/** The recording must be scanned. */
struct reel_error *reel_rewrite_plan_make(struct reel_rewrite_plan *plan, const struct reel_recording *recording,
					  const struct reel_rewrite_edits *edits, bool force);
void reel_rewrite_plan_release(struct reel_rewrite_plan *plan);
/** A stage for all threads at once: turns the recording's records into the output's. */
struct reel_error *reel_rewrite_plan_translate(void *plan, struct reel_batch *batch);

/** Gives the output the features of all inputs, as far as one file can hold them. */
struct reel_error *reel_rewrite_plan_features(struct reel_rewrite_plan *plan);
