/* perf record's --control protocol, over FIFOs or inherited descriptors. */
#pragma once

#include "os/poller.h"
#include "triggers/triggers.h"

struct reel_perf_control;

/** All is borrowed, and outlives the control. */
struct reel_perf_control_target {
	struct reel_recorder *recorder;
	struct reel_triggers *triggers;
	const struct reel_observer *observer;
};

/** Checks the form "fifo:CTL[,ACK]" or "fd:CTL[,ACK]", and opens nothing. */
struct reel_error *reel_perf_control_check(const char *text);
struct reel_error *reel_perf_control_open(const char *text, const struct reel_perf_control_target *target,
					  struct reel_poller *poller, struct reel_perf_control **control);
void reel_perf_control_free(struct reel_perf_control *control);
