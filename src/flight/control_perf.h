/* perf record's --control protocol, over FIFOs or inherited descriptors. */
#pragma once

#include "flight/control_poller.h"
#include "flight/recorder.h"

struct reel_perf_control;

/** Checks the form "fifo:CTL[,ACK]" or "fd:CTL[,ACK]", and opens nothing. */
struct reel_error *reel_perf_control_check(const char *text);
/** The recorder, the poller and the observer outlive it. */
struct reel_error *reel_perf_control_open(const char *text, struct reel_recorder *recorder, struct reel_poller *poller,
					  const struct reel_observer *observer, struct reel_perf_control **control);
/** What the command `snapshot` does. Its acknowledgement does not wait for the file. */
void reel_perf_control_on_snapshot(struct reel_perf_control *control, struct reel_error *(*take)(void *context),
				   void *context);
void reel_perf_control_free(struct reel_perf_control *control);
