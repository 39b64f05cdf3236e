#include "spans/span_open.h"

#include "spans/span_call_look.h"
#include "spans/span_output.h"

/** A freed span keeps a buffer up to this size for the next one. */
#define MAX_SPARE_BUFFER 1024

static void append(struct reel_span_rule *rule, struct reel_open_span *span)
{
	span->older = rule->newest;
	span->newer = NULL;
	*(rule->newest ? &rule->newest->newer : &rule->oldest) = span;
	rule->newest = span;
	rule->open_count++;
}

static void detach(struct reel_span_rule *rule, struct reel_open_span *span)
{
	*(span->older ? &span->older->newer : &rule->oldest) = span->newer;
	*(span->newer ? &span->newer->older : &rule->newest) = span->older;
	rule->open_count--;
	REEL_EACH(watch, &rule->watches)
		if (watch->passed == span)
			watch->passed = span->older;
}

struct reel_open_span *reel_span_open(struct reel_span_port *port, struct reel_span_rule *rule,
				      struct reel_span_thread *thread, uint32_t cpu)
{
	struct reel_span_engine *engine = port->engine;
	struct reel_open_span *span = engine->spare;
	if (span)
		engine->spare = span->next;
	else if ((span = aligned_alloc(REEL_SPAN_CACHE_LINE, sizeof *span)))
		memset(span, 0, sizeof *span);
	else
		return NULL;
	span->rule = rule;
	span->port = port;
	span->thread = thread;
	span->start = span->from = engine->sched.now.time;
	span->serial = ++engine->serial;
	span->key[0] = span->key[1] = span->ready = 0;
	span->value = 0;
	span->pid = thread->sched.pid;
	span->cpu = cpu;
	span->waker_pid = span->waker_tid = REEL_NO_ID;
	span->alerted = 0;
	span->visibility = REEL_SHOWN;
	span->is_keyed = span->dies_with_thread = false;
	span->open_start = span->approximate = span->is_call = span->has_more = false;
	span->interrupt = span->label_size = 0;
	if (reel_span_keeps_sources(engine)) {
		reel_span_source_clear(&span->source);
		reel_span_source_clear(&span->waker);
	}

	append(rule, span);
	span->next = thread->spans;
	span->pointer = &thread->spans;
	if (span->next)
		span->next->pointer = &span->next;
	thread->spans = span;
	engine->open_count++;
	return span;
}

struct reel_error *reel_span_set_key(struct reel_open_span *span, uint64_t hash)
{
	union reel_value *innermost = reel_table_put(&span->rule->by_key, hash);
	REEL_TRY_ALLOC(innermost);
	span->hash = hash;
	span->is_keyed = true;
	span->inner = NULL;
	span->outer = innermost->pointer;
	span->depth = span->outer ? span->outer->depth + 1 : 1;
	if (span->outer)
		span->outer->inner = span;
	innermost->pointer = span;
	return NULL;
}

static void unset_key(struct reel_open_span *span)
{
	if (span->outer)
		span->outer->inner = span->inner;
	if (span->inner)
		span->inner->outer = span->outer;
	else if (span->outer)
		reel_table_find(&span->rule->by_key, span->hash)->pointer = span->outer;
	else
		reel_table_remove(&span->rule->by_key, span->hash);
}

void reel_span_set_label(struct reel_open_span *span, struct reel_bytes label)
{
	span->label_size = (uint8_t)REEL_MIN(label.size, sizeof span->label);
	for (size_t i = 0; i < span->label_size; i++)
		span->label[i] = label.data[i];
}

struct reel_error *reel_span_set_source(struct reel_open_span *span, struct reel_span_source *source,
					const struct reel_record *sample)
{
	struct reel_span_engine *engine = span->port->engine;
	if (!reel_span_keeps_sources(engine))
		return NULL;
	uint32_t before = source->capacity;
	REEL_TRY_ALLOC(reel_span_source_set(source, sample, engine->options->keep_sources));
	engine->stack_bytes += source->capacity - before;
	return NULL;
}

struct reel_error *reel_span_copy_source(struct reel_open_span *span, const struct reel_span_source *from)
{
	uint32_t before = span->source.capacity;
	REEL_TRY_ALLOC(reel_span_source_copy(&span->source, from));
	span->port->engine->stack_bytes += span->source.capacity - before;
	return NULL;
}

struct reel_error *reel_span_keep_arguments(struct reel_open_span *span, const struct reel_span_arguments *arguments,
					    bool is_end, const struct reel_record *sample)
{
	size_t before = span->more.capacity;
	if (is_end && (!span->has_more || span->more.data[REEL_MORE_HAS_END]))
		return NULL;
	reel_span_arguments_keep(arguments, is_end, reel_sample_raw(sample), &span->more);
	span->port->engine->stack_bytes += span->more.capacity - before;
	span->has_more = !span->more.failed;
	return reel_buffer_check(&span->more);
}

void reel_span_restart(struct reel_open_span *span)
{
	detach(span->rule, span);
	append(span->rule, span);
	span->start = span->from = span->port->engine->sched.now.time;
}

static void release_source(struct reel_span_engine *engine, struct reel_span_source *source)
{
	engine->stack_bytes -= source->capacity;
	reel_span_source_release(source);
}

static void release_more(struct reel_span_engine *engine, struct reel_open_span *span)
{
	engine->stack_bytes -= span->more.capacity;
	reel_buffer_release(&span->more);
}

void reel_span_discard(struct reel_open_span *span)
{
	struct reel_span_engine *engine = span->port->engine;
	struct reel_span_thread *thread = span->thread;
	detach(span->rule, span);
	if (span->is_keyed)
		unset_key(span);
	*span->pointer = span->next;
	if (span->next)
		span->next->pointer = span->pointer;
	if (thread->offcpu == span)
		thread->offcpu = NULL;
	if (thread->wakeup == span)
		thread->wakeup = NULL;
	if (thread->stall == span)
		thread->stall = NULL;
	if (thread->cpu_wait == span)
		thread->cpu_wait = NULL;
	if (REEL_UNLIKELY(span->place))
		REEL_TAKE(span->place)->span = NULL;
	if (engine->stack_bytes && (span->source.capacity + span->waker.capacity > MAX_SPARE_BUFFER ||
				    engine->stack_bytes > REEL_SPAN_MAX_STACK_BYTES)) {
		release_source(engine, &span->source);
		release_source(engine, &span->waker);
	}
	if (REEL_UNLIKELY(span->has_more) &&
	    (span->more.capacity > MAX_SPARE_BUFFER || engine->stack_bytes > REEL_SPAN_MAX_STACK_BYTES))
		release_more(engine, span);
	span->next = engine->spare;
	engine->spare = span;
	engine->open_count--;
}

void reel_span_release_spare(struct reel_span_engine *engine)
{
	while (engine->spare) {
		struct reel_open_span *span = engine->spare;
		engine->spare = span->next;
		release_source(engine, &span->source);
		release_source(engine, &span->waker);
		release_more(engine, span);
		free(span);
	}
}

static void alert(struct reel_open_span *span, size_t index, uint64_t time, bool is_open, bool is_last)
{
	const struct reel_span_watch *watch = &span->rule->watches.items[index];
	struct reel_span_alert news = {
		.name = span->rule->definition->name,
		.serial = span->serial,
		.is_first = !(span->alerted >> index & 1),
		.is_last = is_last,
		.span = reel_span_describe(span, time, is_open),
		.pid = span->pid,
		.tid = span->thread->sched.tid,
		.cpu = span->cpu,
		.stack = span->source.is_kept && !span->source.is_stale ? &span->source.record : NULL,
	};
	span->alerted |= 1U << index;
	watch->alert(watch->context, &news);
}

/** A span that is given up may have ended long ago, so it fires nothing: only those who wait for it are told. */
static void alert_end(struct reel_open_span *span, uint64_t time, bool is_given_up)
{
	for (size_t i = 0; i < span->rule->watches.count; i++) {
		bool is_over = reel_sub_saturating(time, span->start) > span->rule->watches.items[i].threshold;
		if (span->alerted >> i & 1 || (is_over && !is_given_up))
			alert(span, i, time, is_given_up, true);
	}
}

void reel_span_mark_left(struct reel_open_span *span)
{
	span->call.is_left = true;
	if (span->has_more)
		span->more.data[REEL_MORE_UNWOUND] = true;
	if (span->visibility == REEL_SHOWN)
		alert_end(span, span->call.left_at, false);
}

/** An exception may have left a call unseen. If it has returned only just now, its return will fire the watch. */
static bool is_in_progress(struct reel_span_engine *engine, struct reel_open_span *span)
{
	if (!span->is_call || span->call.is_left)
		return !span->is_call;
	span->call.looks_gone = reel_span_call_looks_gone(&engine->looker, span);
	if (!span->call.looks_gone)
		span->call.left_at = span->call.seen_above = 0;
	else if (span->call.left_at)
		reel_span_mark_left(span);
	return !span->call.looks_gone;
}

void reel_span_alert_overdue(struct reel_span_engine *engine, struct reel_span_rule *rule, uint64_t time)
{
	for (size_t i = 0; i < rule->watches.count; i++) {
		struct reel_span_watch *watch = &rule->watches.items[i];
		uint64_t latest = reel_sub_saturating(time, watch->threshold);
		struct reel_open_span *span = watch->passed ? watch->passed->newer : rule->oldest;
		for (; span && span->start < latest; span = span->newer) {
			watch->passed = span;
			if (span->visibility == REEL_SHOWN && !(span->alerted >> i & 1) && is_in_progress(engine, span))
				alert(span, i, time, true, false);
		}
	}
}

static bool is_counting(const struct reel_span_engine *engine)
{
	return engine->sched.now.time >= engine->range.start && engine->sched.now.time < engine->range.end;
}

/** Whether a span that ends now has a part in the range. */
static bool reaches_range(const struct reel_open_span *span)
{
	const struct reel_span_engine *engine = span->port->engine;
	return span->visibility <= REEL_TENTATIVE && engine->sched.now.time >= engine->range.start &&
	       span->start < engine->range.end;
}

struct reel_error *reel_span_close(struct reel_open_span *span, const struct reel_record *end)
{
	struct reel_span_engine *engine = span->port->engine;
	struct reel_error *error = NULL;
	span->rule->closed += span->visibility <= REEL_TENTATIVE && !span->open_start;
	if (REEL_LIKELY(reaches_range(span))) {
		if (REEL_UNLIKELY(engine->sched.now.time >= engine->range.end))
			span->rule->counts.unmatched_starts++;
		else if (REEL_UNLIKELY(span->open_start))
			span->rule->counts.unmatched_ends++;
		else
			span->rule->counts.matched++;
		if (REEL_UNLIKELY(span->rule->watches.count))
			alert_end(span, engine->sched.now.time, false);
		error = reel_span_output_write(
			span, &(struct reel_span_piece){ engine->sched.now, engine->sched.now.time, false, end });
	}
	reel_span_discard(span);
	return error;
}

struct reel_error *reel_span_unwind(struct reel_open_span *span, bool is_certain)
{
	struct reel_span_engine *engine = span->port->engine;
	struct reel_error *error = NULL;
	bool is_timed = span->call.left_at && (is_certain || span->call.is_left);
	if (!is_timed)
		alert_end(span, engine->sched.now.time, true);
	else if (!span->call.is_left)
		reel_span_mark_left(span);
	span->call.looks_gone = true;
	if (reaches_range(span) && REEL_MAX(span->start, span->call.left_at) >= engine->range.start) {
		bool is_whole = is_timed && span->call.left_at < engine->range.end;
		++*(is_whole ? &span->rule->counts.matched : &span->rule->counts.unmatched_starts);
		error = reel_span_output_write(
			span, &(struct reel_span_piece){ engine->sched.now, engine->sched.now.time, !is_timed, NULL });
	}
	reel_span_discard(span);
	return error;
}

static struct reel_error *give_up(struct reel_open_span *span, bool is_written)
{
	struct reel_span_engine *engine = span->port->engine;
	struct reel_error *error = NULL;
	if (reel_span_seems_left(span) && (is_written || span->call.is_left))
		return reel_span_unwind(span, false);
	alert_end(span, engine->sched.now.time, true);
	if (reaches_range(span)) {
		span->rule->counts.unmatched_starts++;
		if (is_written || engine->options->show_abandoned)
			error = reel_span_output_write(
				span,
				&(struct reel_span_piece){ engine->sched.now, engine->sched.now.time, true, NULL });
	}
	reel_span_discard(span);
	return error;
}

struct reel_error *reel_span_give_up(struct reel_open_span *span)
{
	return give_up(span, false);
}

struct reel_error *reel_span_end_by_exit(struct reel_open_span *span)
{
	// A thread that exits is running, so it is not waiting. And its last event is no wait for another.
	const struct reel_span_definition *definition = span->rule->definition;
	return give_up(span, span->visibility == REEL_SHOWN && span->dies_with_thread && definition->pair_count &&
				     !definition->is_delta);
}

void reel_span_count_stray_start(struct reel_span_engine *engine, struct reel_span_rule *rule)
{
	rule->counts.unmatched_starts += is_counting(engine);
}

void reel_span_count_stray_end(struct reel_span_engine *engine, struct reel_span_rule *rule)
{
	rule->counts.unmatched_ends += is_counting(engine);
}

void reel_span_count_blind_start(struct reel_span_engine *engine, struct reel_span_rule *rule)
{
	rule->counts.unmatched_starts += is_counting(engine);
	rule->counts.after_loss += is_counting(engine);
}

struct reel_error *reel_span_evict(struct reel_span_engine *engine)
{
	if (engine->stack_bytes > REEL_SPAN_MAX_STACK_BYTES)
		reel_span_release_spare(engine);
	while (engine->open_count > engine->options->max_open || engine->stack_bytes > REEL_SPAN_MAX_STACK_BYTES) {
		// The rule that has most spans open pays, so that one which never matches cannot push out the others'.
		struct reel_span_rule *fullest = NULL;
		REEL_EACH(rule, &engine->rules)
			if (rule->oldest && (!fullest || rule->open_count > fullest->open_count))
				fullest = rule;
		if (!fullest)
			break;
		fullest->counts.evicted += fullest->oldest->visibility <= REEL_TENTATIVE && is_counting(engine);
		REEL_TRY(reel_span_give_up(fullest->oldest));
	}
	return NULL;
}
