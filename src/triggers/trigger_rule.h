/* The text of a --trigger, taken apart. docs/triggers.md has the grammar. */
#pragma once

#include "expr/expr.h"
#include "format/facts.h"

#define REEL_PPM UINT64_C(1000000)

struct reel_trigger_rule {
	char *text; // Owned; as typed, without blanks around it.
	/** Owned. An event, a span, a pressure resource, or a process's pid or name. NULL for the recording's target.
	 */
	char *subject;
	struct reel_expr *condition; // Owned; or NULL.
	uint64_t threshold;	     // A span's nanoseconds, pressure in millionths, or events in each `per`.
	uint64_t per;		     // A rate's unit of time.
	uint64_t over;		     // A rate or a pressure is the average over this long.
	char *cgroup;		     // Owned; whose pressure, or NULL.
	enum reel_fact_kind kind;
	bool is_below;	      // A rate fires when it is under the threshold.
	bool is_full;	      // Pressure counts only while no task can run.
	bool is_switch_event; // From --switch-output-event, which like perf's has no limits by default.
};

/** Errors are REEL_ERR_USAGE, and quote the rule. Release the rule even after one. */
struct reel_error *reel_trigger_rule_parse(const char *text, struct reel_trigger_rule *rule);
/** A rule for each hit of `events`, a list as -e takes it. */
struct reel_error *reel_trigger_rule_for_events(const char *events, struct reel_trigger_rule *rule);
void reel_trigger_rule_release(struct reel_trigger_rule *rule);

/** Whether its subject is an event, which the recorder must open. */
static inline bool reel_trigger_rule_needs_event(const struct reel_trigger_rule *rule)
{
	return rule->kind == REEL_FACT_EVENT || rule->kind == REEL_FACT_RATE;
}

/** Refuses a rule that could never fire, or is ambiguous, with the list given to -G, which may be NULL. */
struct reel_error *reel_trigger_rule_check_cgroups(const struct reel_trigger_rule *rule, const char *cgroups);
/** Whether a recorded event of that name is one that the subject means. */
bool reel_trigger_rule_means_event(const struct reel_trigger_rule *rule, const char *name);
