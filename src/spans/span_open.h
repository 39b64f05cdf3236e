/* The table of open spans: how one starts, ends, is given up, and is watched. */
#pragma once

#include "spans/span_state.h"

/** Whether events that a span starting now on `cpu` would depend on may be getting lost. */
static inline bool reel_span_is_blind(const struct reel_span_engine *engine, const struct reel_span_rule *rule,
				      uint32_t cpu)
{
	if (REEL_LIKELY(engine->sched.now.time >= engine->sched.blind_until))
		return false;
	const union reel_value *here = reel_table_find(&engine->blind_cpus, cpu);
	const union reel_value *anywhere = reel_table_find(&engine->blind_cpus, REEL_NO_ID);
	return !rule->is_per_cpu || (here && engine->sched.now.time < here->number) ||
	       (anywhere && engine->sched.now.time < anywhere->number);
}

/** Starts a span now, with no key and no stack. NULL when memory runs out. */
struct reel_open_span *reel_span_open(struct reel_span_port *port, struct reel_span_rule *rule,
				      struct reel_span_thread *thread, uint32_t cpu);
/** Makes it the innermost span under `hash`. */
struct reel_error *reel_span_set_key(struct reel_open_span *span, uint64_t hash);
void reel_span_set_label(struct reel_open_span *span, struct reel_bytes label);
/** Keeps what the options ask for of `sample`. */
struct reel_error *reel_span_set_source(struct reel_open_span *span, struct reel_span_source *source,
					const struct reel_record *sample);
struct reel_error *reel_span_copy_source(struct reel_open_span *span, const struct reel_span_source *from);
/** Keeps the arguments in the sample of its start, or adds those of its end. */
struct reel_error *reel_span_keep_arguments(struct reel_open_span *span, const struct reel_span_arguments *arguments,
					    bool is_end, const struct reel_record *sample);
/** Makes it start now, as the newest of its rule. */
void reel_span_restart(struct reel_open_span *span);
/** These four free the span. The first writes it as ending now, at `end`. */
struct reel_error *reel_span_close(struct reel_open_span *span, const struct reel_record *end);
struct reel_error *reel_span_give_up(struct reel_open_span *span);
/** Gives it up as a thread exits. A call that the exit has cut short is written, as open until now. */
struct reel_error *reel_span_end_by_exit(struct reel_open_span *span);
void reel_span_discard(struct reel_open_span *span);
/** Frees a call that will not return, and writes it as unwound. Unless it is known when it was left, its end is open.
 */
struct reel_error *reel_span_unwind(struct reel_open_span *span, bool is_certain);
/** Takes a call to have ended at its left_at. It stays in the table, in case it returns after all. */
void reel_span_mark_left(struct reel_open_span *span);
void reel_span_count_stray_start(struct reel_span_engine *engine, struct reel_span_rule *rule);
void reel_span_count_stray_end(struct reel_span_engine *engine, struct reel_span_rule *rule);
void reel_span_count_blind_start(struct reel_span_engine *engine, struct reel_span_rule *rule);
/** Gives up the oldest spans until the rest are within the limits. */
struct reel_error *reel_span_evict(struct reel_span_engine *engine);
/** Alerts the watches to the open spans that have passed their thresholds by `time`. */
void reel_span_alert_overdue(struct reel_span_engine *engine, struct reel_span_rule *rule, uint64_t time);
void reel_span_release_spare(struct reel_span_engine *engine);
