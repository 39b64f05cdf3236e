/*
 * Triggers turn rules and requests into snapshots. Each rule has a sensor, which watches the recorder's records, spans
 * or descriptors, and a gate, which counts its firings and applies the cooldown and the hourly cap. A firing that
 * passes its gate asks the recorder for a snapshot that holds the cause. All of this runs on the recorder's thread.
 */
#pragma once

#include "triggers/trigger_sensor.h"

struct reel_triggers;

/** Declares the fact events, and adds hooks behind those that the recorder has. Borrows the rules. */
struct reel_error *reel_triggers_new(const struct reel_trigger_rule *rules, size_t count,
				     const struct reel_trigger_scope *scope, const struct reel_firing_options *options,
				     struct reel_triggers **triggers);
/** After the recorder's run. */
void reel_triggers_free(struct reel_triggers *triggers);
REEL_DEFINE_AUTO(reel_triggers)

struct reel_trigger_request {
	enum reel_fact_kind kind; // REEL_FACT_SIGNAL or REEL_FACT_CONTROL.
	const char *reason;	  // Or NULL.
	uint64_t after;		  // Or REEL_UNSET.
	reel_saved_fn *done;	  // May be NULL. It is not called if the request fails.
	void *context;
};

/** No cooldown or cap applies, unless there is a rule of that kind. Being held back is an error. */
struct reel_error *reel_triggers_request(struct reel_triggers *triggers, const struct reel_trigger_request *request);
/** reel_recorder_enable, such that no span fires only because its end went unseen. */
struct reel_error *reel_triggers_enable(struct reel_triggers *triggers, const char *event, bool on);
/** Steps through the rules, and the requests if there were any, from *position = 0 until NULL. */
const struct reel_gate *reel_triggers_next(const struct reel_triggers *triggers, size_t *position);
uint64_t reel_triggers_hook_failures(const struct reel_triggers *triggers);
