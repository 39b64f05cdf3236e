/* What watches for one rule. Each kind has a file of its own, and calls reel_sensor_fire when the rule is met. */
#pragma once

#include "spans/spans.h"
#include "triggers/trigger_firing.h"
#include "triggers/trigger_rule.h"

/** What is being recorded. All is borrowed, and outlives the triggers. */
struct reel_trigger_scope {
	struct reel_recorder *recorder;
	const struct reel_recorder_settings *settings;
	struct reel_spans *spans; // NULL if there are none.
	const char *pids;	  // The list given to -p; or NULL.
	const char *cgroups;	  // The list given to -G; or NULL.
	uint32_t command_pid;	  // Or 0.
};

struct reel_sensor {
	const struct reel_trigger_rule *rule;	// Borrowed.
	const struct reel_trigger_scope *scope; // Borrowed.
	struct reel_firings *firings;		// Borrowed.
	struct reel_gate gate;
	struct reel_range pause; // The latest time in which events were off.
	void *state;		 // Owned; the kind's own.
	void (*free_state)(void *state);
};

/* Each checks the rule against the recording, and adds its hooks to the recorder. */

struct reel_error *reel_sensor_watch_events(struct reel_sensor *sensor); // Also for rates.
struct reel_error *reel_sensor_watch_span(struct reel_sensor *sensor);
struct reel_error *reel_sensor_watch_exits(struct reel_sensor *sensor);
struct reel_error *reel_sensor_watch_pressure(struct reel_sensor *sensor);

/** Counts a firing. If this gives true, describe it with reel_sensor_save. */
static inline bool reel_sensor_fire(struct reel_sensor *sensor, uint64_t time)
{
	return reel_firings_admit(sensor->firings, &sensor->gate, time);
}

/** A firing of the sensor's kind that concerns no thread and has no value. */
static inline struct reel_firing reel_sensor_firing(const struct reel_sensor *sensor, uint64_t time)
{
	return (struct reel_firing){
		.cause = { .kind = sensor->rule->kind,
			   .time = time,
			   .pid = REEL_NO_ID,
			   .tid = REEL_NO_ID,
			   .cpu = REEL_NO_ID },
		.after = REEL_UNSET,
	};
}

/** A failure is reported, and recording goes on. */
static inline void reel_sensor_save(struct reel_sensor *sensor, const struct reel_firing *firing)
{
	struct reel_error *error = reel_firings_save(sensor->firings, &sensor->gate, firing);
	if (error)
		reel_recorder_report(sensor->scope->recorder,
				     reel_error_context(error, "trigger '%s'", sensor->rule->text));
}
