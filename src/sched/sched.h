/* What the scheduler's tracepoints and switch records say. */
#pragma once

#include "format/sample.h"
#include "format/tracing.h"

#define REEL_SCHED_MAX_STATES 16

/** The fields of one scheduler tracepoint. Those that it lacks are NULL. */
struct reel_sched_fields {
	const struct reel_field *common_pid, *common_flags;
	const struct reel_field *prev_pid, *prev_state, *next_pid, *prev_comm, *next_comm; // Of sched_switch.
	const struct reel_field *pid, *comm;						   // Of the others.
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

/** Whether the tracepoint was hit in an interrupt, so that the sample's task had no part in it. */
bool reel_sched_in_interrupt(const struct reel_sched_fields *fields, struct reel_bytes raw);

/** REEL_NO_ID if the field is NULL or lies outside the payload. */
static inline uint32_t reel_sched_id(const struct reel_field *field, struct reel_bytes raw)
{
	uint64_t value;
	return field && reel_field_number(field, raw, &value) ? (uint32_t)value : REEL_NO_ID;
}

/**
 * Payloads name tasks by their ids in the first pid namespace, and samples by those in the recorder's. Each sample of
 * a tracepoint gives both for one task, and from those this translates. A zeroed map is empty.
 */
struct reel_pid_map {
	bool differs; // The recorder was in another namespace.
	struct reel_table local;
};

bool reel_pid_map_store(struct reel_pid_map *map, uint32_t kernel_id, uint32_t tid);

/** `tid` is a sample's, and `kernel_id` its common_pid. False when memory runs out. */
static inline bool reel_pid_map_learn(struct reel_pid_map *map, uint32_t kernel_id, uint32_t tid)
{
	return REEL_LIKELY(kernel_id == tid && !map->differs) || reel_pid_map_store(map, kernel_id, tid);
}

/** REEL_NO_ID for a task outside the recorder's namespace, or one that has had no sample yet. */
static inline uint32_t reel_pid_map_local(const struct reel_pid_map *map, uint32_t kernel_id)
{
	if (REEL_LIKELY(!map->differs) || !kernel_id)
		return kernel_id;
	const union reel_value *tid = reel_table_find(&map->local, kernel_id);
	return tid ? (uint32_t)tid->number : REEL_NO_ID;
}

/** For a task that has died. */
void reel_pid_map_forget(struct reel_pid_map *map, uint32_t kernel_id);
void reel_pid_map_release(struct reel_pid_map *map);
