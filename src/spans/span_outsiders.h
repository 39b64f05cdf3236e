/* Names for the tasks outside a live recorder's target that wake its threads. The kernel describes only the target. */
#pragma once

#include "spans/span_output.h"

/** A zeroed one is empty. */
struct reel_outsiders {
	struct reel_table named; // By tid: the pid in the upper half, and the second at which it was named.
	uint64_t sweep_at;
	struct reel_buffer text, records;
};

/** Passes a COMM record for the sample's task to the output, unless it has had one lately or is gone. */
struct reel_error *reel_outsiders_name(struct reel_outsiders *outsiders, const struct reel_record *sample,
				       struct reel_span_output *output);
void reel_outsiders_release(struct reel_outsiders *outsiders);
