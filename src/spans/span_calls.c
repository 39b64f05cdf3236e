#include "spans/span_calls.h"

#include <xxhash.h>

#include "format/event_lookup.h"
#include "spans/span_open.h"
#include "spans/span_threads.h"

/* A thread's open spans are searched newest first, and only so far, so that no hit costs more than a little. */
#define MAX_PASSED_OVER 64
#define MAX_SEARCHED 16384
#define MAX_STACK_SIZE REEL_MIB(1024)
#define USUAL_STACK_SIZE REEL_MIB(8)

struct call_hook {
	struct reel_span_hook hook;
	struct reel_span_rule *rule;			  // Borrowed.
	struct reel_formula *condition;			  // Owned; or NULL.
	const struct reel_field *frame, *context, *place; // Borrowed.
	struct reel_span_arguments arguments;
};

/** One sample of a probe. */
struct hit {
	const struct call_hook *hook;
	struct reel_span_rule *rule;
	struct reel_span_thread *thread;
	uint64_t frame, context, place, key;
	bool is_go, passes;
};

/** hit->thread stays NULL for a sample that lacks its fields. */
static struct reel_error *read_hit(const struct reel_span_hook *hook, const struct reel_record *record, struct hit *hit)
{
	const struct call_hook *own = (const struct call_hook *)(const void *)hook;
	struct reel_bytes raw = reel_sample_raw(record);
	*hit = (struct hit){ .hook = own, .rule = own->rule };
	if (!reel_field_number(own->frame, raw, &hit->frame) || !reel_field_number(own->context, raw, &hit->context) ||
	    !reel_field_number(own->place, raw, &hit->place))
		return NULL;
	hit->is_go = hit->place & REEL_PLACE_GO;
	hit->key = XXH3_64bits_withSeed(hit->is_go ? &hit->context : &hit->frame, sizeof hit->frame,
					reel_sample_pid(record));
	hit->passes =
		!own->condition ||
		reel_formula_holds(own->condition, &(struct reel_subject){ record, hook->port->source.tasks, NULL });
	REEL_TRY_ALLOC(hit->thread =
			       reel_span_thread_get(hook->port, reel_sample_pid(record), reel_sample_tid(record)));
	return NULL;
}

static bool is_own_call(const struct hit *hit, const struct reel_open_span *span)
{
	return span->rule == hit->rule && !span->call.is_go && !span->call.is_left;
}

/** The thread has its stack pointer above all frames below `limit`. A goroutine has one stack, so there those are over.
 */
static struct reel_error *see_above(const struct hit *hit, uint64_t limit)
{
	for (struct reel_open_span *span; hit->is_go;) {
		span = reel_table_get(&hit->rule->by_key, hit->key);
		if (!span || span->call.frame >= limit)
			return NULL;
		REEL_TRY(reel_span_unwind(span, true));
	}
	size_t passed_over = 0;
	for (struct reel_open_span *span = hit->thread->spans; span && passed_over < MAX_PASSED_OVER;
	     span = span->next) {
		if (!is_own_call(hit, span) || (span->call.seen_above && !span->call.left_at)) {
			passed_over++;
			continue;
		}
		if (span->call.frame >= limit)
			break;
		span->call.seen_above = true;
		if (span->call.left_at)
			reel_span_mark_left(span);
	}
	return NULL;
}

static struct reel_error *open_call(const struct hit *hit, const struct reel_record *record,
				    struct reel_open_span **opened)
{
	struct reel_open_span *span = *opened =
		reel_span_open(hit->hook->hook.port, hit->rule, hit->thread, reel_sample_cpu(record));
	REEL_TRY_ALLOC(span);
	span->key[0] = hit->thread->sched.tid;
	span->dies_with_thread = span->is_call = true;
	span->call = (struct reel_open_call){ .frame = hit->frame, .caller = hit->context, .is_go = hit->is_go };
	REEL_TRY(reel_span_set_key(span, hit->key));
	if (!hit->passes) {
		span->visibility = REEL_MUTED;
		return NULL;
	}
	REEL_TRY(reel_span_keep_arguments(span, &hit->hook->arguments, false, record));
	return reel_span_set_source(span, &span->source, record);
}

static struct reel_error *close_call(const struct hit *hit, struct reel_open_span *span,
				     const struct reel_record *record)
{
	bool is_tail_call = hit->place & REEL_PLACE_TAIL_CALL;
	if (span->has_more)
		span->more.data[REEL_MORE_UNWOUND] = false;
	if (span->has_more && is_tail_call)
		span->more.data[REEL_MORE_TAIL_CALL] = true;
	else if (span->has_more && !(hit->place & REEL_PLACE_LEAVES))
		REEL_TRY(reel_span_keep_arguments(span, &hit->hook->arguments, true, record));
	return reel_span_close(span, record);
}

static struct reel_error *on_entry(struct reel_span_engine *engine, const struct reel_span_hook *hook,
				   const struct reel_record *record)
{
	struct hit hit;
	REEL_TRY(read_hit(hook, record, &hit));
	if (!hit.thread)
		return NULL;
	REEL_TRY(see_above(&hit, hit.frame));
	struct reel_open_span *span = reel_table_get(&hit.rule->by_key, hit.key);
	if (span && span->call.frame == hit.frame) {
		// A loop or a tail call has led back to the function's first instruction.
		if (hit.place & REEL_PLACE_REPEATS && span->call.caller == hit.context && !span->call.left_at)
			return NULL;
		REEL_TRY(reel_span_unwind(span, true));
	}
	if (reel_span_is_blind(engine, hit.rule, reel_sample_cpu(record))) {
		if (hit.passes)
			reel_span_count_blind_start(engine, hit.rule);
		return NULL;
	}
	REEL_TRY(open_call(&hit, record, &span));
	return hit.place & REEL_PLACE_LEAVES ? close_call(&hit, span, record) : NULL;
}

static struct reel_error *on_return(struct reel_span_engine *engine, const struct reel_span_hook *hook,
				    const struct reel_record *record)
{
	struct hit hit;
	REEL_TRY(read_hit(hook, record, &hit));
	if (!hit.thread || hit.place & REEL_PLACE_LEAVES)
		return NULL;
	REEL_TRY(see_above(&hit, hit.frame));
	struct reel_open_span *span = reel_table_get(&hit.rule->by_key, hit.key);
	bool is_shared = hit.place & REEL_PLACE_SHARED;
	if (!span || span->call.frame != hit.frame) {
		if (hit.passes && !is_shared)
			reel_span_count_stray_end(engine, hit.rule);
		return NULL;
	}
	if (is_shared && span->call.caller != hit.context) // Another function has the frame now.
		return reel_span_unwind(span, true);
	hit.rule->switches_stacks |= span->call.seen_above;
	hit.rule->jumps_between_stacks |= span->call.is_left && !hit.is_go;
	if (hit.passes)
		return close_call(&hit, span, record);
	reel_span_discard(span);
	return NULL;
}

/** An exception stays on one stack, so it has certainly left the frames between its throw and its catch. */
static struct reel_error *see_catch(const struct hit *hit, uint64_t now)
{
	struct reel_span_thread *thread = hit->thread;
	if (thread->caught_at != now) { // Otherwise another rule has seen this sample.
		thread->thrown_from = thread->jumped_from;
		thread->jumped_from = 0;
		thread->caught_at = now;
	}
	bool knows_throw = thread->thrown_from && hit->frame - thread->thrown_from < MAX_STACK_SIZE;
	size_t searched = 0;
	for (struct reel_open_span *span = thread->spans, *next; span && searched++ < MAX_SEARCHED; span = next) {
		next = span->next;
		if (!is_own_call(hit, span))
			continue;
		bool is_below = span->call.frame <= hit->frame;
		bool is_left = knows_throw ? is_below && span->call.frame > thread->thrown_from :
					     is_below && !span->call.seen_above && !hit->rule->jumps_between_stacks;
		span->call.left_at = is_left ? now : 0;
		if (is_left && knows_throw)
			REEL_TRY(reel_span_unwind(span, true));
		else if (is_left)
			reel_span_mark_left(span);
	}
	return NULL;
}

static struct reel_error *on_unwinding(struct reel_span_engine *engine, const struct reel_span_hook *hook,
				       const struct reel_record *record)
{
	struct hit hit;
	uint64_t now = engine->sched.now.time;
	REEL_TRY(read_hit(hook, record, &hit));
	if (!hit.thread)
		return NULL;
	if (hit.place & REEL_PLACE_CATCH)
		return see_catch(&hit, now);
	REEL_TRY(see_above(&hit, hit.frame + 1));
	hit.thread->jumped_from = hit.is_go ? 0 : hit.frame;
	if (hit.rule->jumps_between_stacks)
		return NULL;
	// Where the jump will land is not known, so any call in progress may end now.
	size_t searched = 0;
	for (struct reel_open_span *span = hit.is_go ? reel_table_get(&hit.rule->by_key, hit.key) : hit.thread->spans;
	     span && searched++ < MAX_SEARCHED; span = hit.is_go ? span->outer : span->next) {
		if (!hit.is_go && (!is_own_call(&hit, span) || span->call.seen_above))
			continue;
		span->call.left_at = now;
		if (span->call.looks_gone && !span->call.is_left)
			reel_span_mark_left(span);
	}
	return NULL;
}

/* Spans between markers. Those are paired by thread, as a marker's function may return before the span ends. */

/** Runs after the pair's own hook has opened the span. */
static struct reel_error *on_marker(struct reel_span_engine *engine, const struct reel_span_hook *hook,
				    const struct reel_record *record)
{
	struct hit hit;
	REEL_TRY(read_hit(hook, record, &hit));
	struct reel_open_span *span = hit.rule->newest;
	if (!span || span->thread != hit.thread || span->is_call || span->start != engine->sched.now.time)
		return NULL;
	span->is_call = true;
	span->call = (struct reel_open_call){ .frame = hit.frame };
	while (span->outer && span->outer->is_call && span->outer->call.is_left)
		REEL_TRY(reel_span_unwind(span->outer, true));
	return span->has_more ? NULL : reel_span_keep_arguments(span, &hit.hook->arguments, false, record);
}

/** A jmp_buf on the stack lies in the frame that the jump lands in. */
static struct reel_error *on_marker_jump(struct reel_span_engine *engine, const struct reel_span_hook *hook,
					 const struct reel_record *record)
{
	struct hit hit;
	REEL_TRY(read_hit(hook, record, &hit));
	if (!hit.thread || !(hit.place & REEL_PLACE_LONGJMP) || hit.context - hit.frame >= USUAL_STACK_SIZE)
		return NULL;
	size_t searched = 0;
	for (struct reel_open_span *span = hit.thread->spans; span && searched++ < MAX_SEARCHED; span = span->next) {
		if (span->is_call && is_own_call(&hit, span) && span->call.frame > hit.frame &&
		    span->call.frame <= hit.context) {
			span->call.left_at = engine->sched.now.time;
			reel_span_mark_left(span);
		}
	}
	return NULL;
}

static void release_hook(struct reel_span_hook *hook)
{
	reel_formula_free(((struct call_hook *)(void *)hook)->condition);
}

static bool has_frames(const struct reel_event *event, enum reel_probe_kind kind)
{
	return event && reel_probe_kind_of_event(event) == kind &&
	       reel_tracepoint_field(event->tracepoint, "common_frame") &&
	       reel_tracepoint_field(event->tracepoint, "common_context") &&
	       reel_tracepoint_field(event->tracepoint, "common_place");
}

static struct reel_error *bind(struct reel_span_port *port, const struct reel_event *event,
			       const struct reel_expr *condition, reel_span_hook_fn *run, const struct call_hook *model)
{
	struct reel_span_hook *hook;
	REEL_TRY(reel_span_port_hook(port, event, sizeof *model, run, &hook));
	struct call_hook *own = (struct call_hook *)(void *)hook;
	hook->release = release_hook;
	hook->needs_every_hit = true;
	own->rule = model->rule;
	own->arguments = model->arguments;
	own->frame = reel_tracepoint_field(event->tracepoint, "common_frame");
	own->context = reel_tracepoint_field(event->tracepoint, "common_context");
	own->place = reel_tracepoint_field(event->tracepoint, "common_place");
	return condition ? reel_expr_bind(condition, event, NULL, &own->condition) : NULL;
}

static struct reel_error *bind_unwinding(struct reel_span_port *port, reel_span_hook_fn *run,
					 const struct call_hook *model)
{
	for (size_t i = 0; i < port->meta->events.count; i++)
		if (has_frames(port->meta->events.items[i], REEL_UNWIND))
			REEL_TRY(bind(port, port->meta->events.items[i], NULL, run, model));
	return NULL;
}

bool reel_span_is_of_calls(const struct reel_meta *meta, const struct reel_span_definition *definition)
{
	if (!reel_span_nests_in_thread(definition))
		return false;
	const struct reel_event *entry = reel_meta_match_event(meta, definition->pairs[0].start.event);
	const struct reel_event *leaving = reel_meta_match_event(meta, definition->pairs[0].end.event);
	return has_frames(entry, REEL_UPROBE) && has_frames(leaving, REEL_URETPROBE) &&
	       !entry->meta->tracing->big_endian && !strcmp(entry->tracepoint->name, leaving->tracepoint->name);
}

struct reel_error *reel_span_bind_calls(struct reel_span_port *port, struct reel_span_rule *rule,
					struct reel_span_stacks *stacks)
{
	const struct reel_span_pair *pair = &rule->definition->pairs[0];
	const struct reel_event *entry, *leaving;
	REEL_TRY(reel_span_port_event(port, pair->start.event, &entry));
	REEL_TRY(reel_span_port_event(port, pair->end.event, &leaving));
	const struct call_hook model = { .rule = rule, .arguments = reel_span_arguments_of(entry, leaving) };
	*stacks = (struct reel_span_stacks){ .span = entry, .arguments = model.arguments, .has_more = true };
	REEL_TRY(bind(port, entry, pair->start.condition, on_entry, &model));
	REEL_TRY(bind(port, leaving, pair->end.condition, on_return, &model));
	return bind_unwinding(port, on_unwinding, &model);
}

struct reel_error *reel_span_bind_marker_jumps(struct reel_span_port *port, struct reel_span_rule *rule,
					       struct reel_span_stacks *stacks)
{
	const struct reel_span_pair *pair = &rule->definition->pairs[0];
	if (!reel_span_nests_in_thread(rule->definition))
		return NULL;
	const struct reel_event *start = reel_meta_match_event(port->meta, pair->start.event);
	if (!has_frames(start, REEL_USDT) ||
	    !has_frames(reel_meta_match_event(port->meta, pair->end.event), REEL_USDT) ||
	    port->meta->tracing->big_endian)
		return NULL;
	const struct call_hook model = { .rule = rule, .arguments = stacks->arguments };
	stacks->has_more = true;
	REEL_TRY(bind(port, start, NULL, on_marker, &model));
	return bind_unwinding(port, on_marker_jump, &model);
}
