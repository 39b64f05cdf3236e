/* Many descriptors behind one, so that a server fits into another's loop. For one thread. */
#pragma once

#include <poll.h>

#include "base/error.h"

/** Lives inside its owner, which REEL_CONTAINER finds again. */
struct reel_polled {
	int fd;	      // Owned; or -1.
	short events; // What is being waited for; 0 while it is not in the set.
	void (*ready)(struct reel_polled *polled, short revents);
};

struct reel_poller {
	int fd; // Owned. Readable while a member is ready.
};

struct reel_error *reel_poller_open(struct reel_poller *poller);
void reel_poller_release(struct reel_poller *poller);
/** Waits for `events` from now on. POLLHUP waits for a hang-up alone, and 0 for nothing. */
struct reel_error *reel_poller_set(struct reel_poller *poller, struct reel_polled *polled, short events);
/** Takes the member out of the set and closes its descriptor. */
void reel_poller_close(struct reel_poller *poller, struct reel_polled *polled);
/** Serves ready members, but only so many that a flood cannot starve the caller. A callback may close any member. */
void reel_poller_dispatch(struct reel_poller *poller);
