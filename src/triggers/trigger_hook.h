/* Runs --on-snapshot for one file after another, on a thread of its own, so that recording never waits for it. */
#pragma once

#include "base/observer.h"
#include "format/facts.h"

struct reel_hook_runner;

/** Borrows the command and the observer. A run is killed after `timeout` nanoseconds. */
struct reel_error *reel_hook_runner_new(const char *command, uint64_t timeout, const struct reel_observer *observer,
					struct reel_hook_runner **hooks);
/** Queues a run. `cause` is NULL for a snapshot that no trigger took. Fails when too many are waiting. */
struct reel_error *reel_hook_runner_add(struct reel_hook_runner *hooks, const char *path,
					const struct reel_fact *cause);
/** Runs that have failed or were skipped. */
uint64_t reel_hook_runner_failures(struct reel_hook_runner *hooks);
/** The latest failure since the last call, which the observer has not heard of yet; or NULL. */
struct reel_error *reel_hook_runner_take_error(struct reel_hook_runner *hooks);
/** Waits for all the runs. `hooks` may be NULL. */
void reel_hook_runner_free(struct reel_hook_runner *hooks);
