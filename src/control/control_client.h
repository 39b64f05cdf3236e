/* One request to a control socket, and its reply. */
#pragma once

#include "base/arena.h"
#include "base/vec.h"
#include "control/control_message.h"

/** The lines of replies, without their last ones. A zeroed reply is empty. */
struct reel_reply {
	REEL_VEC(struct reel_message) lines;
	struct reel_arena texts;
};

void reel_reply_release(struct reel_reply *reply);

/** Connects, and sends a whole request without blocking. errnum is EAGAIN if the listener's queue is full. */
struct reel_error *reel_client_send(int folder, const char *path, const struct reel_buffer *request, int *fd);
/** Appends what has arrived, without blocking. *is_complete is set when no more will. */
struct reel_error *reel_client_receive(int fd, struct reel_buffer *received, bool *is_complete);
/** Appends the lines to `reply`. Fails with the server's own error, or if the reply is cut short. */
struct reel_error *reel_client_decode(const struct reel_buffer *received, struct reel_reply *reply);
/** All three in turn. It blocks for at most `timeout` nanoseconds, or without limit if that is 0. */
struct reel_error *reel_client_call(const char *path, const struct reel_buffer *request, uint64_t timeout,
				    struct reel_reply *reply);
