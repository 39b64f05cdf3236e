/* Runs --on-snapshot for one file after another, on a thread of its own, so that recording never waits for it. */
#pragma once

#include "base/observer.h"
#include "format/facts.h"

struct reel_hooks;

/** Borrows the command and the observer. A run is killed after `timeout` nanoseconds. */
struct reel_error *reel_hooks_new(const char *command, uint64_t timeout, const struct reel_observer *observer,
				  struct reel_hooks **hooks);
/** Queues a run. `cause` is NULL for a snapshot that no trigger took. Fails when too many are waiting. */
struct reel_error *reel_hooks_add(struct reel_hooks *hooks, const char *path, const struct reel_fact *cause);
/** Runs that have failed or were skipped. */
uint64_t reel_hooks_failures(struct reel_hooks *hooks);
/** The latest failure since the last call, which the observer has not heard of yet; or NULL. */
struct reel_error *reel_hooks_take_error(struct reel_hooks *hooks);
/** Waits for all the runs. `hooks` may be NULL. */
void reel_hooks_free(struct reel_hooks *hooks);
