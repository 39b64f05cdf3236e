/* From a rule that fired to a finished snapshot with its cause. All of it runs on the recorder's thread. */
#pragma once

#include "base/table.h"
#include "format/facts.h"
#include "recorder/files/after_save.h"
#include "recorder/recorder.h"
#include "triggers/trigger_limits.h"

/** For a setting that was not given. */
#define REEL_UNSET UINT64_MAX
#define REEL_DEFAULT_COOLDOWN REEL_SECONDS(10)
#define REEL_DEFAULT_MAX_WAIT REEL_SECONDS(5)
#define REEL_DEFAULT_PER_HOUR 60

/** The numbers may be REEL_UNSET. */
struct reel_firing_options {
	uint64_t after, cooldown, max_wait, per_hour;
	const char *on_snapshot; // Borrowed; or NULL.
	bool is_plain; // Nobody asked for triggers or control, so SIGUSR2 gives files with only the kernel's samples.
	reel_prepare_fn *prepare; // Runs before on_snapshot; or NULL.
	void *prepare_context;
};

/** One rule's limits and counts. */
struct reel_gate {
	const char *rule; // Borrowed.
	struct reel_cooldown cooldown;
	bool is_capped;
	uint64_t fired;			     // Those held back included.
	uint64_t cooled, capped, backlogged; // Held back by the cooldown, by the hourly cap, by unwritten snapshots.
	uint64_t held_back_before;	     // As of its latest snapshot.
	struct reel_table
		slow_spans; // Open and over the threshold: when each passed it, by its serial. Owned by the sensor.
	/** A wait for a lock that timed out, and probably goes on: its thread, and when it passed the threshold, or 0.
	 */
	uint32_t timed_out_tid;
	uint64_t timed_out_passed;
};

static inline uint64_t reel_gate_held_back(const struct reel_gate *gate)
{
	return gate->cooled + gate->capped + gate->backlogged;
}

struct reel_firing {
	struct reel_fact cause; // Its held_back is filled in, and its strings are copied.
	uint64_t after;		// In place of the option's; or REEL_UNSET.
	uint64_t span;		// The alert's serial, if the cause is a span.
	uint64_t span_start;
	bool is_unstored;    // The file does not get the cause.
	reel_saved_fn *done; // May be NULL.
	void *context;
};

struct reel_firings;

/** Adds a hook to the recorder. Free the firings after its run. */
struct reel_error *reel_firings_new(struct reel_recorder *recorder, const struct reel_recorder_settings *settings,
				    const struct reel_firing_options *options, struct reel_firings **firings);
void reel_firings_free(struct reel_firings *firings);

/** A gate with the limits in force. With `only_if_asked`, the defaults do not apply. */
struct reel_gate reel_firings_gate(const struct reel_firings *firings, const char *rule, bool only_if_asked);
/** Counts a firing, and says whether it may become a snapshot. It is cheap, as a rule can fire all the time. */
bool reel_firings_admit(struct reel_firings *firings, struct reel_gate *gate, uint64_t time);
/** Asks for the snapshot of a firing that was admitted. If this fails, `done` is not called. */
struct reel_error *reel_firings_save(struct reel_firings *firings, struct reel_gate *gate,
				     const struct reel_firing *firing);
/** A span that was over the threshold has ended, or was given up if `is_open`. It has left the gate's slow_spans. */
void reel_firings_span_ended(struct reel_firings *firings, const struct reel_gate *gate, uint64_t span, uint64_t end,
			     bool is_open);
uint64_t reel_firings_hook_failures(const struct reel_firings *firings);
