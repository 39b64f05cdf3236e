/* Which events a span is made from, and how to record them. */
#pragma once

#include "spans/span_definition.h"

struct reel_span_need {
	char *event;   // Owned; as -e takes it. Open it with every hit sampled, and name it exactly so.
	bool cpu_wide; // It fires in other tasks' context: open it for whole CPUs even if the target is a process.
	bool stack;    // Spans take their stack from it. The others need no call chain.
	bool stack_if_asked;	// They would, but it is so frequent that this is left to -g.
	bool only_loop_calls;	// Only the hits that reel_loop_filter passes matter.
	const char *task_field; // Static. With cpu_wide: only hits that name a recorded task in this field matter.
	const char *without;	// Static. NULL if it is required; else what to tell the user if it cannot be opened.
};

struct reel_span_needs {
	REEL_VEC(struct reel_span_need) events; // No name twice.
	bool switch_records;			// Set context_switch, as --switch-events does.
	bool sample_stacks;			// Spans take the stacks of ordinary samples.
	/* What they need of notes about blocked threads. */
	bool first_waits; // Those that are blocked when the recording starts.
	bool wait_stacks; // Each long wait, if sched_switch cannot be opened.
	bool wait_kinds;  // Each long wait.
};

/** Checks the definitions' syntax, and says what `record` must open for them. */
struct reel_error *reel_spans_needs(const char *const *definitions, size_t count, bool system_wide,
				    struct reel_span_needs *needs);
void reel_span_needs_release(struct reel_span_needs *needs);

/** Adds what one definition needs. */
struct reel_error *reel_span_needs_add(struct reel_span_needs *needs, const struct reel_span_definition *definition,
				       bool system_wide);
/** Whether a process's recording must take `side`'s event from all tasks, and sort out the hits itself. */
bool reel_span_side_is_foreign(const struct reel_span_definition *definition, const struct reel_span_side *side);
/** Consumes `cause`, and adds the commands that would record what the span needs. `text` is its definition. */
struct reel_error *reel_span_suggest_recording(struct reel_error *cause, const struct reel_span_definition *definition,
					       const char *text);
/** The error for a name that is no preset and is not stored in `meta`, which may be NULL. */
struct reel_error *reel_span_unknown(const char *name, const struct reel_meta *meta);
