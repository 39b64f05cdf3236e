#include "spans/span_engine.h"

#include "spans/span_open.h"
#include "spans/span_output.h"
#include "spans/span_threads.h"
#include "spans/span_waits.h"

/** Any thread may have run on the CPU that loses events, so only spans that are tied to another CPU are safe. */
static struct reel_error *begin_loss(void *context, const struct reel_sched_loss *loss)
{
	struct reel_span_engine *engine = context;
	union reel_value *until = reel_table_put(&engine->blind_cpus, loss->cpu);
	REEL_TRY_ALLOC(until);
	until->number = REEL_MAX(until->number, loss->before);
	REEL_EACH(rule, &engine->rules) {
		uint64_t before = rule->counts.unmatched_starts;
		for (struct reel_open_span *span = rule->oldest, *next; span; span = next) {
			next = span->newer;
			if (!rule->is_per_cpu || loss->cpu == REEL_NO_ID || loss->cpu == span->cpu)
				REEL_TRY(reel_span_give_up(span));
		}
		rule->counts.after_loss += rule->counts.unmatched_starts - before;
	}
	return NULL;
}

struct reel_error *reel_span_engine_new(const struct reel_span_definitions *definitions,
					const struct reel_span_options *options, struct reel_span_output *output,
					struct reel_span_engine **engine)
{
	struct reel_span_engine *made = calloc(1, sizeof *made);
	if (!made || !reel_vec_resize(&made->rules, definitions->count)) {
		free(made);
		return reel_error_nomem();
	}
	made->options = options;
	made->output = output;
	made->range = REEL_ALL_TIME;
	made->looker = REEL_TIMED_CALLER;
	made->finish_after = UINT64_MAX;
	made->sched.options = (struct reel_sched_options){
		.on_change = reel_span_follow_change,
		.on_loss = begin_loss,
		.release_thread = reel_span_thread_release,
		.context = made,
		.thread_size = sizeof(struct reel_span_thread),
		.kernel_names = options->kernel_names,
	};
	for (size_t i = 0; i < definitions->count; i++) {
		made->rules.items[i].definition = &definitions->items[i];
		made->rules.items[i].index = i;
	}
	*engine = made;
	return NULL;
}

void reel_span_engine_reset(struct reel_span_engine *engine)
{
	REEL_EACH(rule, &engine->rules) {
		while (rule->newest)
			reel_span_discard(rule->newest);
		reel_table_release(&rule->by_key);
		rule->counts = (struct reel_span_counts){ 0 };
		rule->switches_stacks = rule->jumps_between_stacks = false;
		rule->closed = 0;
	}
	reel_span_release_spare(engine);
	reel_sched_reset(&engine->sched);
	reel_table_release(&engine->processes);
	reel_table_release(&engine->blind_cpus);
	*engine = (struct reel_span_engine){
		.options = engine->options,
		.output = engine->output,
		.rules = engine->rules,
		.sched = engine->sched,
		.looker = engine->looker,
		.range = REEL_ALL_TIME,
		.finish_after = UINT64_MAX,
	};
}

void reel_span_engine_free(struct reel_span_engine *engine)
{
	if (!engine)
		return;
	reel_span_engine_reset(engine);
	REEL_EACH(rule, &engine->rules)
		reel_vec_release(&rule->watches);
	reel_vec_release(&engine->rules);
	reel_sched_release(&engine->sched);
	reel_timed_caller_release(&engine->looker);
	free(engine);
}

struct reel_error *reel_span_engine_advance(struct reel_span_engine *engine, uint64_t time)
{
	if (engine->is_finished)
		return NULL;
	// A loss after a cut must wait for the records of the cut's surroundings that precede it.
	uint64_t limit =
		engine->last_port ? REEL_MIN(engine->finish_after, engine->edges.last.time) : engine->finish_after;
	REEL_TRY(reel_sched_advance(&engine->sched, REEL_MIN(time, limit)));
	return time > engine->finish_after ? reel_span_engine_finish(engine) : NULL;
}

struct reel_error *reel_span_engine_see(struct reel_span_port *port, const struct reel_record *record)
{
	struct reel_span_engine *engine = port->engine;
	uint64_t time = record->key.time;
	if (REEL_UNLIKELY(!time || time >= REEL_FAKE_TIME))
		return NULL;
	if (REEL_UNLIKELY(time >= engine->sched.next_alarm || time > engine->finish_after))
		REEL_TRY(reel_span_engine_advance(engine, time));
	if (REEL_UNLIKELY(engine->is_finished))
		return NULL;
	reel_sched_set_clock(&engine->sched, record);

	if (REEL_LIKELY(record->type == REEL_RECORD_SAMPLE)) {
		uint32_t index = record->event->index;
		for (const struct reel_span_hook *hook = index < port->hooks.count ? port->hooks.items[index] : NULL;
		     hook; hook = hook->next)
			REEL_TRY(hook->run(engine, hook, record));
	} else {
		if (reel_record_changes_tasks(record->type))
			REEL_TRY(reel_span_threads_follow(port, record));
		REEL_TRY(reel_sched_apply(&engine->sched, &port->source, record));
	}

	if (REEL_UNLIKELY(engine->sched.threads.count >= engine->sweep_at))
		reel_span_threads_sweep(engine);
	if (REEL_UNLIKELY(engine->open_count > engine->options->max_open ||
			  engine->stack_bytes > REEL_SPAN_MAX_STACK_BYTES))
		return reel_span_evict(engine);
	return NULL;
}

static void prefetch_span(const struct reel_open_span *span, size_t size)
{
	for (size_t at = 0; at < size; at += REEL_SPAN_CACHE_LINE)
		__builtin_prefetch((const char *)span + at, 1);
}

/*
 * On a large machine each record concerns another thread, whose state has left the cache or is in another CPU's. Each
 * step here starts all its loads before the next step needs the first of them.
 */
void reel_span_engine_foresee(const struct reel_span_port *port, const struct reel_record *records, size_t count)
{
	enum { FEW_THREADS = 128 };
	const struct reel_span_engine *engine = port->engine;
	const struct reel_table *table = &engine->sched.threads;
	if (table->count < FEW_THREADS)
		return;
	uint32_t tids[2 * REEL_SPAN_FORESIGHT];
	size_t wanted = 0;
	for (const struct reel_record *record = records; record < records + count; record++) {
		const struct reel_event *event = record->event;
		if (record->type != REEL_RECORD_SAMPLE || event->meta != port->meta ||
		    event->index >= port->hooks.count)
			continue;
		const struct reel_span_hook *hook = port->hooks.items[event->index];
		if (hook && hook->subject)
			tids[wanted++] = reel_sched_id(hook->subject, reel_sample_raw(record));
		if (hook && !hook->ignores_own_thread)
			tids[wanted++] = reel_sample_tid(record);
	}
	for (size_t i = 0; i < wanted; i++)
		__builtin_prefetch(&table->slots[reel_table_home(table, tids[i])]);

	const struct reel_span_thread *threads[2 * REEL_SPAN_FORESIGHT];
	size_t used = reel_span_keeps_sources(engine) ? sizeof(struct reel_open_span) :
							offsetof(struct reel_open_span, label);
	for (size_t i = 0; i < wanted; i++) {
		threads[i] = reel_table_get(table, tids[i]);
		__builtin_prefetch(threads[i], 1);
		if (threads[i])
			__builtin_prefetch(&threads[i]->spans, 1);
		if (threads[i] && reel_span_keeps_sources(engine))
			__builtin_prefetch(&threads[i]->stack.record, 1);
	}
	for (size_t i = 0; i < wanted; i++) {
		const struct reel_open_span *span = threads[i] ? threads[i]->spans : NULL;
		if (span && threads[i]->offcpu && span != threads[i]->offcpu)
			prefetch_span(threads[i]->offcpu, used);
		if (span)
			prefetch_span(span, used);
	}
}

static bool shows_open_spans(const struct reel_span_engine *engine, const struct reel_span_rule *rule, bool is_final)
{
	// Where returns to a CPU go unseen, a thread that seems to wait may well be running.
	if (rule->definition->flavor == REEL_SPAN_OFFCPU || rule->definition->flavor == REEL_SPAN_WAKEUP)
		return engine->sched.missed_returns <= rule->closed && !engine->sched.scope.misses_cpus;
	// The last event is no wait for another one.
	return !(rule->definition->is_delta && is_final);
}

struct reel_error *reel_span_engine_cut(struct reel_span_engine *engine, uint64_t edge, uint64_t stamp, bool is_final)
{
	const struct reel_span_piece piece = { { stamp, UINT64_MAX }, edge, true, NULL };
	REEL_EACH(rule, &engine->rules) {
		if (!shows_open_spans(engine, rule, is_final))
			continue;
		struct reel_unmatched shown = rule->shown;
		for (struct reel_open_span *span = rule->oldest; span; span = span->newer)
			if (span->visibility == REEL_SHOWN && (span->from < edge || engine->options->show_abandoned))
				REEL_TRY(reel_span_output_write(span, &piece));
		if (!is_final) // They stay open, and may yet be matched.
			rule->shown = shown;
	}
	return NULL;
}

struct reel_error *reel_span_engine_replay(struct reel_span_port *port, struct reel_span_edge *side)
{
	// These records are far apart, so threads seem to leave a CPU twice in a row.
	uint64_t missed_returns = port->engine->sched.missed_returns;
	for (struct reel_record record; reel_span_edge_next(side, &record);)
		REEL_TRY(reel_span_engine_see(port, &record));
	port->engine->sched.missed_returns = missed_returns;
	return NULL;
}

struct reel_error *reel_span_engine_finish(struct reel_span_engine *engine)
{
	if (engine->is_finished)
		return NULL;
	if (engine->last_port) {
		engine->finish_after = UINT64_MAX;
		REEL_TRY(reel_span_engine_replay(REEL_TAKE(engine->last_port), &engine->edges.last));
		REEL_TRY(reel_sched_advance(&engine->sched, engine->end));
	}
	engine->is_finished = true;
	REEL_EACH(rule, &engine->rules) {
		for (struct reel_open_span *span = rule->oldest, *next; span; span = next) {
			next = span->newer;
			if (span->is_call && span->call.is_left)
				REEL_TRY(reel_span_unwind(span, false));
		}
	}
	uint64_t end = REEL_MAX(engine->end, engine->sched.now.time);
	// An end that a recorder gave lies just outside. One that a record gave is that record's time.
	uint64_t stamp = REEL_MAX(engine->sched.now.time, reel_sub_saturating(end, 1));
	if (end > engine->range.start)
		REEL_TRY(reel_span_engine_cut(engine, end, stamp, true));
	REEL_EACH(rule, &engine->rules)
		while (rule->newest) {
			rule->counts.unmatched_starts += rule->newest->visibility <= REEL_TENTATIVE &&
							 end > engine->range.start &&
							 rule->newest->start < engine->range.end;
			reel_span_discard(rule->newest);
		}
	return NULL;
}
