/* Runs stages over the buckets of an agenda. */
#pragma once

#include "order/gather.h"

/** With its list of records, a bucket of this size stays in a core's own cache. */
#define REEL_UNSORTED_BUCKET REEL_KIB(128)

/** A pass under way. A stream's pass runs many agendas. */
struct reel_run {
	struct reel_recording *recording;
	const struct reel_stage *stages; // Borrowed.
	size_t stage_count;
	const char *phase;
	struct reel_gathering gathering;
	REEL_VEC(struct reel_gatherer) gatherers; // By thread.
	uint64_t final_watermark;		  // What the agenda's last bucket promises.
	bool is_final;				  // No agenda follows this one.
};

struct reel_error *reel_run_agenda(struct reel_run *run, const struct reel_agenda *agenda);
void reel_run_release(struct reel_run *run);
