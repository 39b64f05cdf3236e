#include "spans/span_pairs.h"

#include <xxhash.h>

#include "format/probe_format.h"
#include "spans/span_details.h"
#include "spans/span_needs.h"
#include "spans/span_open.h"
#include "spans/span_threads.h"

/** The kernel plants no more return probes than this in one thread: deeper calls are entered, and never return. */
#define MAX_URETPROBE_DEPTH 64
/** A request that was merged into another never starts, and its claim must not fall to a later one. */
#define CLAIM_LIFETIME REEL_SECONDS(30)
/** Marks a key that is no tid of the recording's namespace. */
#define OTHER_TASK (UINT64_C(1) << 32)

enum key_kind {
	KEY_PLAIN,
	KEY_OWN_THREAD, // @tid.
	KEY_NAMED_TASK, // A payload's pid.
};

struct pair_hook {
	struct reel_span_hook hook;
	struct reel_span_rule *rule;				   // Borrowed.
	struct reel_formula *keys[REEL_SPAN_MAX_KEYS], *condition; // Owned.
	enum key_kind kinds[REEL_SPAN_MAX_KEYS];
	size_t key_count;
	uint64_t salt;			     // Tells the pairs of one rule apart.
	const struct reel_field *common_pid; // Borrowed; or NULL.
	struct reel_span_details details;
	struct reel_span_arguments arguments;
	uint32_t max_depth;
	bool dies_with_thread;
	bool judges_pair; // A sample that fails the condition is still a start or an end, of a span that is not wanted.
	bool is_foreign;  // It may have been opened for all tasks.
};

struct key {
	uint64_t values[REEL_SPAN_MAX_KEYS], hash;
	struct reel_bytes text; // The first part that is text.
	bool is_valid, passes;
};

static const struct pair_hook *pair_hook_of(const struct reel_span_hook *hook)
{
	return (const struct pair_hook *)(const void *)hook;
}

/** One number for a task, whichever way it was named. Each CPU has an idle task of its own, all with the id 0. */
static uint64_t task_key(const struct reel_pid_map *pids, uint32_t tid, uint32_t kernel_id, uint32_t cpu)
{
	if (REEL_LIKELY(tid && tid != REEL_NO_ID))
		return tid;
	if (!kernel_id || kernel_id == REEL_NO_ID)
		return (OTHER_TASK << 1) + cpu;
	tid = reel_pid_map_local(pids, kernel_id);
	return tid == REEL_NO_ID ? OTHER_TASK + kernel_id : tid;
}

static struct reel_error *read_key(struct reel_span_engine *engine, const struct pair_hook *pair,
				   const struct reel_record *record, struct key *key)
{
	const struct reel_subject subject = { record, pair->hook.port->source.tasks, NULL };
	uint32_t tid = reel_sample_tid(record), cpu = reel_sample_cpu(record);
	uint32_t kernel_id = pair->common_pid ? reel_sched_id(pair->common_pid, reel_sample_raw(record)) : REEL_NO_ID;
	*key = (struct key){ .passes = !pair->condition || reel_formula_holds(pair->condition, &subject) };
	REEL_TRY_ALLOC(reel_pid_map_learn(&engine->sched.pids, kernel_id, tid));
	for (size_t i = 0; i < pair->key_count; i++) {
		if (pair->kinds[i] == KEY_OWN_THREAD) {
			key->values[i] = task_key(&engine->sched.pids, tid, kernel_id, cpu);
			continue;
		}
		struct reel_datum datum = reel_formula_value(pair->keys[i], &subject);
		if (datum.kind == REEL_DATUM_NONE)
			return NULL;
		if (datum.kind == REEL_DATUM_TEXT) {
			key->values[i] = XXH64(datum.text.data, datum.text.size, 0);
			key->text = key->text.data ? key->text : datum.text;
		} else if (pair->kinds[i] == KEY_NAMED_TASK) {
			key->values[i] = task_key(&engine->sched.pids, REEL_NO_ID, (uint32_t)datum.number, cpu);
		} else {
			key->values[i] = datum.number;
		}
	}
	if (pair->rule->definition->flavor == REEL_SPAN_BLOCK && key->values[1] == UINT64_MAX)
		key->values[1] = 0; // A flush has no sector, which the events write in two ways.
	key->hash = pair->key_count > 1 ? XXH3_64bits_withSeed(key->values, sizeof key->values, pair->salt) :
					  key->values[0];
	key->is_valid = true;
	return NULL;
}

/** Whether the key names a thread that has exited, so that the span's end is not to be expected. */
static bool names_the_dead(const struct reel_span_engine *engine, const struct pair_hook *pair,
			   const struct reel_span_thread *thread, const struct key *key)
{
	if (pair->rule->key_is_thread && key->hash != thread->sched.tid)
		thread = reel_table_get(&engine->sched.threads, key->hash);
	else if (!pair->rule->key_is_thread && !pair->dies_with_thread)
		return false;
	return thread && thread->sched.exited;
}

/** A span that is keyed by another task than its sample's is that task's, and can start on any CPU. */
static bool is_covered(const struct pair_hook *pair, const struct reel_open_span *span, const struct key *key)
{
	const struct reel_span_port *port = pair->hook.port;
	const struct reel_sched *sched = &port->engine->sched;
	if (pair->key_count == 1 && pair->kinds[0] == KEY_NAMED_TASK)
		return key->hash >= OTHER_TASK ?
			       sched->scope.tasks == REEL_SCHED_ALL_TASKS :
			       !reel_sched_is_outsider(sched, &port->source, REEL_NO_ID, (uint32_t)key->hash);
	return reel_sched_scope_has_cpu(&sched->scope, span->cpu) &&
	       !(sched->scope.excluded_pid && span->pid == sched->scope.excluded_pid);
}

static struct reel_error *open_keyed(const struct pair_hook *pair, const struct reel_record *record,
				     const struct key *key, struct reel_open_span **opened)
{
	struct reel_span_port *port = pair->hook.port;
	struct reel_span_thread *thread = reel_span_thread_get(port, reel_sample_pid(record), reel_sample_tid(record));
	REEL_TRY_ALLOC(thread);
	struct reel_open_span *span = *opened = reel_span_open(port, pair->rule, thread, reel_sample_cpu(record));
	REEL_TRY_ALLOC(span);
	bool is_long = pair->key_count > 2 && pair->rule->definition->flavor == REEL_SPAN_GENERAL;
	span->key[0] = key->values[0];
	span->key[1] = is_long ? key->hash : key->values[1];
	span->dies_with_thread = pair->dies_with_thread;
	reel_span_set_label(span, key->text);
	REEL_TRY(reel_span_set_key(span, key->hash));
	if (!key->passes || !is_covered(pair, span, key)) {
		span->visibility = REEL_MUTED;
		return NULL;
	}
	if (pair->arguments.count)
		REEL_TRY(reel_span_keep_arguments(span, &pair->arguments, false, record));
	if (names_the_dead(port->engine, pair, thread, key))
		span->visibility = REEL_TENTATIVE;
	return reel_span_set_source(span, &span->source, record);
}

/** Whether the sample is from a task that is not being recorded. If so, it is dropped from the stream. */
static bool drop_if_foreign(struct reel_span_engine *engine, const struct pair_hook *pair,
			    const struct reel_record *record)
{
	if (!pair->is_foreign || !engine->drops_foreign)
		return false;
	engine->drop_record = reel_sched_is_outsider(&engine->sched, &pair->hook.port->source, reel_sample_pid(record),
						     reel_sample_tid(record));
	return engine->drop_record;
}

/** A request keeps the thread and stack of its claim, or of its first start if it is sent again. */
static struct reel_error *start_claimed(const struct pair_hook *pair, const struct reel_record *record,
					struct reel_open_span *span)
{
	struct reel_span_engine *engine = pair->hook.port->engine;
	if (span->visibility != REEL_CLAIMED)
		reel_span_count_stray_start(engine, pair->rule);
	span->visibility = REEL_SHOWN;
	reel_span_restart(span);
	reel_span_detail_start(&pair->details, span, record);
	return engine->options->keep_sources ? reel_span_set_source(span, &span->source, record) : NULL;
}

static struct reel_error *on_start(struct reel_span_engine *engine, const struct reel_span_hook *hook,
				   const struct reel_record *record)
{
	const struct pair_hook *pair = pair_hook_of(hook);
	struct reel_span_rule *rule = pair->rule;
	struct key key;
	REEL_TRY(read_key(engine, pair, record, &key));
	struct reel_open_span *span = key.is_valid ? reel_table_get(&rule->by_key, key.hash) : NULL;
	if (span && rule->definition->claim.event && engine->sched.now.time - span->start < CLAIM_LIFETIME)
		return start_claimed(pair, record, span);
	if (drop_if_foreign(engine, pair, record) || (!key.passes && span && !pair->judges_pair))
		return NULL;
	if (!key.is_valid || (span && pair->max_depth && span->depth >= pair->max_depth)) {
		if (key.passes)
			reel_span_count_stray_start(engine, rule);
		return NULL;
	}
	if (reel_span_is_blind(engine, rule, reel_sample_cpu(record))) {
		if (key.passes)
			reel_span_count_blind_start(engine, rule);
		return NULL;
	}
	if (span && (!rule->definition->nests || (span->visibility == REEL_MUTED && !pair->judges_pair)))
		REEL_TRY(reel_span_give_up(span));
	REEL_TRY(open_keyed(pair, record, &key, &span));
	reel_span_detail_start(&pair->details, span, record);
	return NULL;
}

static struct reel_error *on_claim(struct reel_span_engine *engine, const struct reel_span_hook *hook,
				   const struct reel_record *record)
{
	const struct pair_hook *pair = pair_hook_of(hook);
	struct key key;
	REEL_TRY(read_key(engine, pair, record, &key));
	if (!key.is_valid || reel_span_is_blind(engine, pair->rule, REEL_NO_ID))
		return NULL;
	struct reel_open_span *span = reel_table_get(&pair->rule->by_key, key.hash);
	if (span && span->visibility != REEL_CLAIMED)
		return NULL; // An earlier request for the same sector is still under way.
	if (span)
		reel_span_discard(span);
	REEL_TRY(open_keyed(pair, record, &key, &span));
	span->visibility = REEL_CLAIMED;
	return NULL;
}

/** A thread whose first news is a return was in that system call before the recording began. */
static struct reel_error *end_first_call(const struct pair_hook *pair, const struct reel_record *record,
					 const struct key *key)
{
	struct reel_span_port *port = pair->hook.port;
	struct reel_span_engine *engine = port->engine;
	struct reel_span_thread *thread = reel_span_thread_get(port, reel_sample_pid(record), reel_sample_tid(record));
	REEL_TRY_ALLOC(thread);
	// A thread can have made other calls unseen, on another CPU or before it joined the cgroup.
	bool sees_all =
		!engine->sched.has_gaps && !engine->sched.scope.is_cgroup && !engine->sched.scope.cpus.ranges.count;
	bool is_first = !thread->has_called && !thread->sched.is_new && sees_all;
	thread->has_called = true;
	if (!(is_first && engine->sched.now.time > engine->sched.begin) && !engine->options->show_abandoned) {
		reel_span_count_stray_end(engine, pair->rule);
		return NULL;
	}
	struct reel_open_span *span = reel_span_open(port, pair->rule, thread, reel_sample_cpu(record));
	REEL_TRY_ALLOC(span);
	span->key[0] = key->values[0];
	span->start = span->from = is_first ? engine->sched.begin : engine->sched.now.time;
	span->open_start = true;
	reel_span_detail_start(&pair->details, span, record);
	reel_span_detail_end(&pair->details, span, record);
	// The thread is still where it made the call, so the return's stack will do.
	if (!engine->options->no_stacks)
		REEL_TRY(reel_span_set_source(span, &span->source, record));
	return reel_span_close(span, record);
}

static struct reel_error *on_end(struct reel_span_engine *engine, const struct reel_span_hook *hook,
				 const struct reel_record *record)
{
	const struct pair_hook *pair = pair_hook_of(hook);
	const struct reel_span_definition *definition = pair->rule->definition;
	struct key key;
	REEL_TRY(read_key(engine, pair, record, &key));
	struct reel_open_span *span = key.is_valid ? reel_table_get(&pair->rule->by_key, key.hash) : NULL;
	if (span && !key.passes) {
		if (pair->judges_pair)
			reel_span_discard(span);
		return NULL;
	}
	if (span && span->visibility != REEL_CLAIMED) {
		if (span->has_more)
			REEL_TRY(reel_span_keep_arguments(span, &pair->arguments, true, record));
		if (reel_span_detail_end(&pair->details, span, record))
			return reel_span_close(span, record);
		REEL_TRY(reel_span_give_up(span));
	}
	if (drop_if_foreign(engine, pair, record) || !key.passes || !definition->pairs[0].end.event)
		return NULL;
	if (definition->flavor == REEL_SPAN_SYSCALL)
		return end_first_call(pair, record, &key);
	reel_span_count_stray_end(engine, pair->rule);
	return NULL;
}

static struct reel_error *on_delta(struct reel_span_engine *engine, const struct reel_span_hook *hook,
				   const struct reel_record *record)
{
	const struct pair_hook *pair = pair_hook_of(hook);
	struct key key;
	REEL_TRY(read_key(engine, pair, record, &key));
	if (!key.is_valid || !key.passes)
		return NULL;
	struct reel_open_span *span = reel_table_get(&pair->rule->by_key, key.hash);
	if (span)
		REEL_TRY(reel_span_close(span, record));
	if (!reel_span_is_blind(engine, pair->rule, reel_sample_cpu(record)))
		return open_keyed(pair, record, &key, &span);
	reel_span_count_blind_start(engine, pair->rule);
	return NULL;
}

static void release_hook(struct reel_span_hook *hook)
{
	const struct pair_hook *pair = pair_hook_of(hook);
	for (size_t i = 0; i < REEL_SPAN_MAX_KEYS; i++)
		reel_formula_free(pair->keys[i]);
	reel_formula_free(pair->condition);
}

static enum key_kind kind_of(const struct reel_expr *key, const struct reel_event *event)
{
	if (!strcmp(reel_expr_text(key), "@tid"))
		return KEY_OWN_THREAD;
	const struct reel_field *field =
		event->tracepoint ? reel_tracepoint_field(event->tracepoint, reel_expr_text(key)) : NULL;
	return field && (!strcmp(field->type, "pid_t") || !strcmp(field->name, "common_pid")) ? KEY_NAMED_TASK :
												KEY_PLAIN;
}

/** Hooks `event`, with what `model` has filled in already. */
static struct reel_error *bind_event(struct reel_span_port *port, const struct reel_event *event,
				     const struct reel_span_side *side, const struct pair_hook *model)
{
	struct reel_span_hook *hook;
	REEL_TRY(reel_span_port_hook(port, event, sizeof *model, model->hook.run, &hook));
	struct pair_hook *pair = (struct pair_hook *)(void *)hook;
	struct reel_span_rule *rule = model->rule;
	*pair = *model;
	pair->hook.port = port;
	pair->hook.release = release_hook;
	pair->hook.needs_every_hit = true;
	pair->key_count = side->key_count;
	pair->dies_with_thread = reel_span_side_has_key(side, "@tid");
	pair->is_foreign = reel_span_side_is_foreign(rule->definition, side);
	pair->common_pid = event->tracepoint ? reel_tracepoint_field(event->tracepoint, "common_pid") : NULL;
	reel_span_details_find(port, rule->definition->flavor, event, &pair->details);

	const struct reel_expr_scope scope = { .allow_missing = !side->event };
	for (size_t i = 0; i < side->key_count; i++) {
		REEL_TRY(reel_expr_bind(side->keys[i], event, &scope, &pair->keys[i]));
		pair->kinds[i] = kind_of(side->keys[i], event);
	}
	if (side->key_count == 1 && pair->kinds[0] != KEY_PLAIN)
		rule->key_is_thread = true;
	if (reel_span_side_has_key(side, "@cpu") && !(event->attr.sample_type & PERF_SAMPLE_CPU))
		return reel_error_new(REEL_ERR_UNSUPPORTED, "the samples of %s do not name their CPU (--sample-cpu)",
				      event->name);
	return side->condition ? reel_expr_bind(side->condition, event, &scope, &pair->condition) : NULL;
}

/** *stacks, unless it is NULL, becomes the side's event if that is better for stacks. */
static struct reel_error *bind_side(struct reel_span_port *port, const struct reel_span_side *side,
				    const struct pair_hook *model, const struct reel_event **stacks)
{
	const struct reel_event *named = NULL;
	if (side->event)
		REEL_TRY(reel_span_port_event(port, side->event, &named));
	for (size_t i = 0; i < port->meta->events.count; i++) {
		const struct reel_event *event = port->meta->events.items[i];
		if (named ? event != named : !reel_event_is_real(event))
			continue;
		REEL_TRY(bind_event(port, event, side, model));
		if (stacks && (!*stacks || (reel_event_has_stacks(event) && !reel_event_has_stacks(*stacks))))
			*stacks = event;
	}
	return NULL;
}

/** A number never equals a text, so such keys could match nothing. */
static struct reel_error *check_key_kinds(const struct reel_span_port *port, const struct reel_span_pair *pair)
{
	const struct reel_event *start = reel_meta_match_event(port->meta, pair->start.event);
	const struct reel_event *end = pair->end.event ? reel_meta_match_event(port->meta, pair->end.event) : NULL;
	for (size_t i = 0; end && i < pair->start.key_count; i++) {
		REEL_AUTO(reel_formula) left = NULL;
		REEL_AUTO(reel_formula) right = NULL;
		REEL_TRY(reel_expr_bind(pair->start.keys[i], start, NULL, &left));
		REEL_TRY(reel_expr_bind(pair->end.keys[i], end, NULL, &right));
		if (reel_formula_kind(left) != reel_formula_kind(right))
			return reel_error_new(REEL_ERR_USAGE, "the keys %s and %s can never be equal: one is text",
					      reel_expr_text(pair->start.keys[i]), reel_expr_text(pair->end.keys[i]));
	}
	return NULL;
}

static const struct reel_event *event_of(const struct reel_span_port *port, const struct reel_span_side *side)
{
	return side->event ? reel_meta_match_event(port->meta, side->event) : NULL;
}

/** One that `perf probe` made, or that was opened through the kernel's uprobe PMU, and so has no format. */
static bool is_kernels_return_probe(const struct reel_meta *meta, const char *name)
{
	const struct reel_event *event = name ? reel_meta_match_event(meta, name) : NULL;
	return event && !reel_probe_kind_of_event(event) &&
	       (reel_probe_kind_of_text(name) == REEL_URETPROBE || strstr(name, "__return"));
}

static struct reel_error *bind_pair(struct reel_span_port *port, struct reel_span_rule *rule, size_t index,
				    struct reel_span_stacks *stacks)
{
	const struct reel_span_definition *definition = rule->definition;
	const struct reel_span_pair *pair = &definition->pairs[index];
	struct pair_hook model = { .hook.run = on_delta, .rule = rule, .salt = index };
	rule->is_per_cpu = reel_span_side_has_key(&pair->start, "@cpu") &&
			   (definition->is_delta || reel_span_side_has_key(&pair->end, "@cpu"));
	stacks->arguments = model.arguments =
		reel_span_arguments_of(event_of(port, &pair->start), event_of(port, &pair->end));
	stacks->has_more = model.arguments.count;
	if (definition->is_delta)
		return bind_side(port, &pair->start, &model, &stacks->span);

	const struct reel_event *start;
	REEL_TRY(reel_span_port_event(port, pair->start.event, &start));
	model.judges_pair = definition->nests && pair->end.event && !reel_event_matches(start, pair->end.event);
	model.max_depth = is_kernels_return_probe(port->meta, pair->end.event) ? MAX_URETPROBE_DEPTH : 0;
	// A sample that is both ends one span before it starts the next.
	model.hook.run = on_end;
	REEL_TRY(bind_side(port, &pair->end, &model, NULL));
	model.hook.run = on_start;
	REEL_TRY(bind_side(port, &pair->start, &model, &stacks->span));
	return check_key_kinds(port, pair);
}

struct reel_error *reel_span_bind_pairs(struct reel_span_port *port, struct reel_span_rule *rule,
					struct reel_span_stacks *stacks)
{
	const struct reel_span_definition *definition = rule->definition;
	bool has_some = false;
	for (size_t i = 0; definition->pair_count > 1 && i < definition->pair_count; i++)
		has_some |= reel_meta_match_event(port->meta, definition->pairs[i].start.event) != NULL;
	for (size_t i = 0; i < definition->pair_count; i++)
		if (!has_some || reel_meta_match_event(port->meta, definition->pairs[i].start.event))
			REEL_TRY(bind_pair(port, rule, i, stacks));
	if (definition->flavor == REEL_SPAN_SYSCALL)
		REEL_TRY(reel_span_bind_noted_calls(port, rule));
	if (!definition->claim.event || !reel_meta_match_event(port->meta, definition->claim.event))
		return NULL;
	return bind_side(port, &definition->claim, &(struct pair_hook){ .hook.run = on_claim, .rule = rule },
			 &stacks->span);
}
