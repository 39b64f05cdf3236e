/* A request of the daemon's to a recorder, whose answer comes later. */
#pragma once

#include "control/control_client.h"
#include "os/poller.h"

struct reel_inquiry;

/** `error` is NULL on success. The callback may free the inquiry's owner. */
typedef void reel_answer_fn(struct reel_inquiry *inquiry, const struct reel_reply *reply,
			    const struct reel_error *error);

/** Lives inside its owner. A zeroed one is idle. */
struct reel_inquiry {
	struct reel_polled polled;
	struct reel_poller *poller; // Borrowed; NULL while it is idle.
	struct reel_buffer received;
	uint64_t deadline; // On CLOCK_MONOTONIC; the owner sets it.
	reel_answer_fn *answer;
};

/** If this fails, `answer` is not called. */
struct reel_error *reel_inquiry_start(struct reel_inquiry *inquiry, struct reel_poller *poller, int folder,
				      const char *socket, const struct reel_buffer *request, reel_answer_fn *answer);
/** Answers with an error if the deadline has passed, and then gives true. */
bool reel_inquiry_expire(struct reel_inquiry *inquiry, uint64_t now);
/** Makes it idle, without an answer. */
void reel_inquiry_cancel(struct reel_inquiry *inquiry);
