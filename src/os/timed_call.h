/*
 * Calls that can block for ever, as every access to a hung NFS or FUSE mount does. Each runs on a helper thread while
 * the caller waits for a limited time. A helper that does not return is left behind with its call, and until it does
 * return, further calls for the same place fail at once. Any thread may use a caller.
 */
#pragma once

#include <pthread.h>

#include "base/arith.h"
#include "base/vec.h"

/** Enough for a few accesses to a file that is in use. Time in which the helper only waits for a CPU does not count. */
#define REEL_FILE_PATIENCE REEL_MS(250)

/** A member of a struct on the heap that holds all that the call uses, as the call may outlive its caller. */
struct reel_timed_call {
	void (*run)(struct reel_timed_call *call);
	void (*free)(struct reel_timed_call *call); // Gives up the call's results, and the call.
	uint64_t place;				    // Such as the device that it waits for.
	uint64_t patience;
};

struct reel_timed_caller {
	pthread_mutex_t lock;
	REEL_VEC(struct reel_call_helper *) helpers; // Owned; those that no caller waits for.
};

#define REEL_TIMED_CALLER ((struct reel_timed_caller){ .lock = PTHREAD_MUTEX_INITIALIZER })

/** True if it has run, and is still the caller's. Otherwise it is taken over, and freed now or once it returns. */
bool reel_timed_call_run(struct reel_timed_caller *caller, struct reel_timed_call *call);
/** Does not wait for helpers that are stuck. */
void reel_timed_caller_release(struct reel_timed_caller *caller);
