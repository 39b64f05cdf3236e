/*
 * When events went missing. The kernel tells of a loss only once it is over, while what ends during it can
 * already be false, so these stretches are found ahead of the model. A zeroed list is empty.
 */
#pragma once

#include "format/sample.h"

struct reel_sched_loss {
	uint64_t after, before; // Events can be missing strictly between these.
	uint32_t cpu;		// REEL_NO_ID: on any.
};

struct reel_sched_losses {
	REEL_VEC(struct reel_sched_loss) stretches;
	uint64_t floor;		       // Where a loss begins if nothing was seen on its CPU.
	uint64_t latest;	       // On any CPU, for a loss that names none.
	struct reel_table last, prior; // The two latest times on each CPU, and of each event that can skip hits.
};

/** Whether a tracepoint was recorded at a frequency, so that a period above 1 stands for hits that were skipped. */
bool reel_event_skips_hits(const struct reel_event *event);

static inline bool reel_record_tells_of_loss(const struct reel_record *record)
{
	return record->type == REEL_RECORD_LOST && record->key.time;
}

/** Takes records in time order. `is_source` says that every hit of this record's event matters. */
struct reel_error *reel_sched_losses_see(struct reel_sched_losses *losses, const struct reel_record *record,
					 bool is_source);
/** Puts the stretches in the order in which they begin, and forgets the times seen. */
void reel_sched_losses_settle(struct reel_sched_losses *losses);
void reel_sched_losses_release(struct reel_sched_losses *losses);
