/* What the scheduler's tracepoints and switch records say. */
#pragma once

#include "format/sample.h"
#include "format/tracing.h"
#include "tasks/tasks.h"

#define REEL_SCHED_MAX_STATES 16
/** `record --explain` gives this name to the hits of sched_waking in a softirq, the only ones that have a stack. */
#define REEL_SOFTIRQ_WAKING "sched_waking_in_softirq"

/** The fields of one scheduler tracepoint. Those that it lacks are NULL. */
struct reel_sched_fields {
	const struct reel_field *common_pid, *common_flags;
	const struct reel_field *prev_pid, *prev_state, *next_pid, *prev_comm, *next_comm; // Of sched_switch.
	const struct reel_field *pid, *comm, *target_cpu;				   // Of the others.
	const struct reel_field *prev_prio, *next_prio, *prio;
	char letters[REEL_SCHED_MAX_STATES]; // By bit of prev_state, from the print format; 0 for a bit that is none.
	uint32_t state_mask;
};

/** False unless the event has a payload, and either sched_switch's fields or `pid`. */
bool reel_sched_fields_find(const struct reel_event *event, struct reel_sched_fields *fields);

/** The letter of the state that a sched_switch leaves its thread in. 'R' is still runnable. */
char reel_sched_state(const struct reel_sched_fields *fields, struct reel_bytes raw);

static inline bool reel_sched_state_is_dead(char state)
{
	return state == 'X' || state == 'Z' || state == 'x';
}

/** REEL_NO_ID if the field is NULL or lies outside the payload. */
static inline uint32_t reel_sched_id(const struct reel_field *field, struct reel_bytes raw)
{
	uint64_t value;
	return field && reel_field_number(field, raw, &value) ? (uint32_t)value : REEL_NO_ID;
}

enum reel_sched_use {
	REEL_SCHED_UNUSED,
	REEL_SCHED_WAIT_NOTES,
	REEL_SCHED_SWITCHES,
	REEL_SCHED_WAKES,
	REEL_SCHED_WAKES_NEW,
};

struct reel_sched_reader {
	enum reel_sched_use use;
	struct reel_sched_fields fields;
};

/** What one file, or one live recorder, has to say about the scheduler. A zeroed source has no tracepoints. */
struct reel_sched_source {
	const struct reel_tasks *tasks;		    // Borrowed.
	REEL_VEC(struct reel_sched_reader) readers; // By event index.
	uint32_t input;				    // For the caller.
	bool has_switch_samples, has_switch_records, has_wakeups, has_new_wakeups;
};

/** Finds the scheduler's events in `meta`. Without `reads_wakeups` sched_waking is left unused. */
struct reel_error *reel_sched_source_bind(struct reel_sched_source *source, const struct reel_meta *meta,
					  bool reads_wakeups);
void reel_sched_source_release(struct reel_sched_source *source);

static inline enum reel_sched_use reel_sched_use_of(const struct reel_sched_source *source,
						    const struct reel_event *event)
{
	return event->index < source->readers.count ? source->readers.items[event->index].use : REEL_SCHED_UNUSED;
}

/** The event that asked for switch records, or NULL. */
const struct reel_event *reel_sched_switch_recorder(const struct reel_meta *meta);
