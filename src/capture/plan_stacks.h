/* What an event asks of the kernel for its stacks, and how that differs from what is stored. */
#pragma once

#include "capture/spec.h"

#define REEL_LEAST_COPIES_IN_RING 32

/** Call it once the spec has its rate and scope. `is_for_others` says that it also fires in tasks outside the target.
 */
struct reel_error *reel_stacks_plan(struct reel_spec *spec, struct reel_stack_options general, bool is_for_others);
/** Makes the copies whose size we chose small enough for a ring to hold a fair number of them. */
void reel_stacks_fit_ring(struct reel_spec *spec, size_t ring_size);
/** Changes the spec's attr into the one of its stored samples. */
void reel_stacks_as_stored(const struct reel_spec *spec, struct reel_attr *attr);

/** How many samples a second the attr gives on a busy CPU; 0 if that depends on the workload. */
uint64_t reel_attr_sample_rate(const struct reel_attr *attr);
