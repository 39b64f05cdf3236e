#include "spans/span_waits.h"

#include "spans/span_open.h"
#include "spans/span_stall.h"
#include "spans/span_threads.h"

/** A recorder reads the stack of every longer wait. */
#define MAX_BRIEF_WAIT REEL_MS(50)

/** A change, and where it belongs. */
struct news {
	const struct reel_sched_change *change;
	struct reel_span_port *port;
	struct reel_span_thread *thread;
};

static void set_text(struct reel_open_span *span, const char *text)
{
	reel_span_set_label(span, (struct reel_bytes){ (const uint8_t *)text, strlen(text) });
}

REEL_INLINE void set_state(struct reel_open_span *span, char letter)
{
	span->label[0] = (uint8_t)letter;
	span->label_size = letter != 0;
	if (REEL_UNLIKELY(letter == REEL_SCHED_SOME_SLEEP))
		set_text(span, "blocked");
}

struct reel_open_span *reel_span_open_wait(struct reel_span_port *port, struct reel_span_rule *rule,
					   struct reel_span_thread *thread, uint32_t cpu)
{
	struct reel_open_span *span = reel_span_open(port, rule, thread, cpu);
	if (span) {
		span->key[0] = thread->sched.tid;
		span->dies_with_thread = true;
	}
	return span;
}

/** Sets *slot to a new span, unless the rule is NULL or events are being lost. */
REEL_INLINE struct reel_error *begin(struct news news, struct reel_span_rule *rule, char letter,
				     struct reel_open_span **slot)
{
	struct reel_span_engine *engine = news.port->engine;
	if (!rule)
		return NULL;
	bool is_covered = reel_sched_covers(&engine->sched, &news.thread->sched, news.change->cpu);
	if (reel_span_is_blind(engine, rule, REEL_NO_ID)) {
		if (is_covered)
			reel_span_count_blind_start(engine, rule);
		return NULL;
	}
	REEL_TRY_ALLOC(*slot = reel_span_open_wait(news.port, rule, news.thread, news.change->cpu));
	set_state(*slot, letter);
	if (REEL_UNLIKELY(!is_covered || news.thread->sched.exited))
		(*slot)->visibility = is_covered ? REEL_TENTATIVE : REEL_MUTED;
	return NULL;
}

static struct reel_error *give_up(struct reel_open_span *span)
{
	return span ? reel_span_give_up(span) : NULL;
}

/** A switch record has no stack. Such a wait may get one later, from a sample that is taken while it lasts. */
REEL_INLINE struct reel_error *take_leaving_stack(struct news news, struct reel_open_span *span)
{
	if (!news.change->fields || !reel_span_keeps_sources(news.port->engine))
		return NULL;
	return reel_span_set_source(span, &span->source, news.change->record);
}

/** Of brief waits only a sample has stacks. Each of those stands for the thread's next waits of about its length. */
static struct reel_error *share_brief_stack(struct reel_span_thread *thread, uint64_t now)
{
	enum { LIKENESS = 4 };
	struct reel_open_span *span = thread->offcpu;
	uint64_t length = (span->ready ?: now) - span->start;
	if (!length || length > MAX_BRIEF_WAIT)
		return NULL;
	if (span->source.is_kept) {
		thread->brief_length = length;
		REEL_TRY_ALLOC(reel_span_source_copy(&thread->brief_stack, &span->source));
		return NULL;
	}
	span->approximate = length <= thread->brief_length * LIKENESS && thread->brief_length <= length * LIKENESS;
	return span->approximate ? reel_span_copy_source(span, &thread->brief_stack) : NULL;
}

/** A wake-up that came while the thread was still running counts only if the thread was on its way to sleep. */
static struct reel_error *settle_early_wakeup(struct news news)
{
	struct reel_open_span *span = news.thread->wakeup;
	if (news.change->state != REEL_SCHED_BLOCKED)
		return reel_span_give_up(span);
	set_state(span, news.change->letter);
	return news.port->engine->options->no_stacks ? NULL : reel_span_copy_source(span, &news.thread->stack);
}

REEL_INLINE struct reel_error *on_leave(struct news news)
{
	const struct reel_sched_change *change = news.change;
	struct reel_span_port *port = news.port;
	struct reel_span_thread *thread = news.thread;
	thread->has_slept = true;
	thread->waits_since_start = false;
	thread->stack_cpu = change->cpu;
	if (change->fields && (port->wakeup || port->cpu_wait || port->stat) && reel_span_keeps_sources(port->engine))
		REEL_TRY_ALLOC(
			reel_span_source_set(&thread->stack, change->record, port->engine->options->keep_sources));
	if (REEL_UNLIKELY(thread->wakeup))
		REEL_TRY(settle_early_wakeup(news));
	if (REEL_UNLIKELY(thread->cpu_wait)) // Its first news was a wake-up, but it was running then.
		reel_span_discard(thread->cpu_wait);
	if (REEL_UNLIKELY(change->state == REEL_SCHED_DEAD))
		return NULL;
	bool is_preempted = change->state == REEL_SCHED_RUNNABLE;
	REEL_TRY(begin(news, port->offcpu, change->letter, &thread->offcpu));
	if (thread->offcpu) {
		thread->offcpu->ready = is_preempted ? change->time : 0;
		REEL_TRY(take_leaving_stack(news, thread->offcpu));
	}
	if (is_preempted)
		REEL_TRY(begin(news, port->cpu_wait, change->letter, &thread->cpu_wait));
	return thread->cpu_wait ? take_leaving_stack(news, thread->cpu_wait) : NULL;
}

/** `sample` is the wake-up, or NULL. */
static struct reel_error *set_waker(struct reel_open_span *span, struct reel_waker waker,
				    const struct reel_record *sample)
{
	span->waker_pid = waker.pid;
	span->waker_tid = waker.tid;
	span->waker_cpu = waker.cpu;
	span->interrupt = waker.kind > REEL_WAKER_TASK ? waker.kind : 0;
	if (!sample || !span->port->outlets.items[span->rule->index].waker)
		return NULL;
	REEL_TRY(reel_span_set_source(span, &span->waker, sample));
	// An interrupted program had no part in it, and the maps of a task outside the target are not known.
	span->waker.is_stale =
		waker.tid == REEL_NO_ID ||
		reel_sched_is_outsider(&span->port->engine->sched, &span->port->source, waker.pid, waker.tid);
	return NULL;
}

/** Starts a span of wakeup or cpu-wait at a wake-up or a birth. */
static struct reel_error *begin_woken(struct news news, struct reel_span_rule *rule, struct reel_open_span **slot)
{
	const struct reel_sched_change *change = news.change;
	const struct reel_sched_thread *known = change->thread;
	const struct reel_span_options *options = news.port->engine->options;
	const struct reel_record *sample = change->fields ? change->record : NULL;
	bool is_new = reel_sched_is_unstarted(known);
	REEL_TRY(give_up(*slot));
	REEL_TRY(begin(news, rule, known->letter, slot));
	struct reel_open_span *span = *slot;
	if (!span)
		return NULL;
	span->start = span->from = change->time;
	if (is_new)
		set_text(span, "new");
	else if (span->visibility == REEL_SHOWN && (known->state == REEL_SCHED_RUNNING || !known->letter))
		span->visibility = REEL_TENTATIVE;
	if (options->keep_sources && sample)
		REEL_TRY(reel_span_set_source(span, &span->source, sample));
	else if (!options->no_stacks)
		REEL_TRY(reel_span_copy_source(span, &news.thread->stack));
	return set_waker(span, change->waker, sample);
}

/** For a wake-up, and for a birth that makes its thread runnable. */
static struct reel_error *on_wake(struct news news)
{
	const struct reel_sched_change *change = news.change;
	struct reel_span_thread *thread = news.thread;
	if (change->record && news.port->wakeup)
		REEL_TRY(begin_woken(news, news.port->wakeup, &thread->wakeup));
	if (change->event == REEL_SCHED_WAKE && !change->is_effective)
		return NULL;
	if (REEL_UNLIKELY(!thread->offcpu) && reel_sched_is_unstarted(&thread->sched))
		REEL_TRY(begin(news, news.port->offcpu, 'R', &thread->offcpu));
	thread->waits_since_start = thread->sched.is_assumed;
	if (thread->offcpu) {
		thread->offcpu->ready = change->time;
		REEL_TRY(set_waker(thread->offcpu, change->waker, change->fields ? change->record : NULL));
	}
	return news.port->cpu_wait ? begin_woken(news, news.port->cpu_wait, &thread->cpu_wait) : NULL;
}

/** Starts a span of a wait that began before `start`, which is as far back as the recording tells. */
static struct reel_error *begin_unseen(struct news news, struct reel_span_rule *rule, char letter, uint64_t start,
				       struct reel_open_span **slot)
{
	REEL_TRY(begin(news, rule, letter, slot));
	if (*slot) {
		(*slot)->start = (*slot)->from = start;
		(*slot)->open_start = true;
	}
	return NULL;
}

/** For a thread that gets a CPU with no span open. If that is its first news, it has waited since the start. */
static struct reel_error *begin_first_wait(struct news news)
{
	const struct reel_sched *sched = &news.port->engine->sched;
	struct reel_span_thread *thread = news.thread;
	const struct reel_sched_thread *known = &thread->sched;
	bool is_runnable = known->state == REEL_SCHED_RUNNABLE;
	if (!(known->is_assumed || thread->waits_since_start) || sched->now.time <= sched->begin)
		return NULL;
	if (is_runnable && known->is_assumed)
		REEL_TRY(begin_unseen(news, news.port->cpu_wait, 0, sched->begin, &thread->cpu_wait));
	REEL_TRY(begin_unseen(news, news.port->offcpu, 0, sched->begin, &thread->offcpu));
	if (!thread->offcpu)
		return NULL;
	thread->offcpu->ready = is_runnable ? known->since : 0;
	return set_waker(thread->offcpu, known->waker, NULL);
}

/** Ends a span of wakeup or cpu-wait. It belongs to the CPU that the thread gets. */
REEL_INLINE struct reel_error *end_on_cpu(struct news news, struct reel_open_span *span, bool is_covered)
{
	span->cpu = news.change->cpu;
	if (REEL_UNLIKELY(span->visibility == REEL_MUTED) && is_covered)
		span->visibility = REEL_SHOWN;
	return reel_span_close(span, news.change->record);
}

/** On a CPU that is not recorded, the end of a call goes unseen. */
static struct reel_error *give_up_calls(struct reel_span_thread *thread)
{
	for (struct reel_open_span *span = thread->spans, *next; span; span = next) {
		next = span->next;
		if (span->is_keyed && span->dies_with_thread)
			REEL_TRY(reel_span_give_up(span));
	}
	return NULL;
}

REEL_INLINE struct reel_error *on_arrive(struct news news)
{
	struct reel_span_port *port = news.port;
	struct reel_span_thread *thread = news.thread;
	const struct reel_sched_thread *known = &thread->sched;
	bool is_covered = reel_sched_covers(&port->engine->sched, known, news.change->cpu);
	bool lacks_start = is_covered && known->state != REEL_SCHED_DEAD && !reel_sched_is_unstarted(known);
	if (REEL_UNLIKELY(!reel_sched_scope_has_cpu(&port->engine->sched.scope, news.change->cpu)))
		REEL_TRY(give_up_calls(thread));
	if (REEL_UNLIKELY(!thread->offcpu))
		REEL_TRY(begin_first_wait(news));
	if (REEL_UNLIKELY(port->borrows_stacks) && thread->offcpu)
		REEL_TRY(share_brief_stack(thread, news.change->time));
	if (REEL_LIKELY(thread->offcpu))
		REEL_TRY(reel_span_close(thread->offcpu, news.change->record));
	else if (port->offcpu && lacks_start)
		reel_span_count_stray_end(port->engine, port->offcpu);
	if (thread->wakeup)
		REEL_TRY(end_on_cpu(news, thread->wakeup, is_covered));
	else if (port->wakeup && lacks_start && known->letter != 'R')
		reel_span_count_stray_end(port->engine, port->wakeup);
	if (thread->cpu_wait)
		return end_on_cpu(news, thread->cpu_wait, is_covered);
	if (port->cpu_wait && lacks_start)
		reel_span_count_stray_end(port->engine, port->cpu_wait);
	return NULL;
}

static struct reel_error *on_found(struct news news)
{
	struct reel_span_thread *thread = news.thread;
	const struct reel_sched_change *change = news.change;
	if (change->state != thread->sched.state)
		return begin_unseen(news, news.port->offcpu, change->letter, change->time, &thread->offcpu);
	struct reel_open_span *waits[] = { thread->offcpu, thread->wakeup, thread->cpu_wait };
	bool is_certain = thread->sched.letter && thread->sched.state != REEL_SCHED_RUNNING;
	for (size_t i = 0; i < REEL_COUNT(waits); i++)
		if (waits[i] && waits[i]->visibility == REEL_MUTED &&
		    reel_sched_covers(&news.port->engine->sched, &thread->sched, waits[i]->cpu))
			waits[i]->visibility = is_certain && waits[i] != thread->wakeup ? REEL_SHOWN : REEL_TENTATIVE;
	return NULL;
}

static struct reel_error *forget(struct reel_span_thread *thread, bool keeps_stack)
{
	thread->waits_since_start = false;
	thread->has_slept &= keeps_stack;
	thread->brief_length = 0;
	if (!keeps_stack)
		reel_span_source_clear(&thread->stack);
	REEL_TRY(give_up(thread->wakeup));
	REEL_TRY(give_up(thread->cpu_wait));
	return give_up(thread->offcpu);
}

struct reel_error *reel_span_follow_change(void *context, const struct reel_sched_change *change)
{
	const struct news news = { change, (struct reel_span_port *)change->source,
				   reel_span_thread_of(context, change->thread) };
	REEL_TRY_ALLOC(news.thread);
	if (news.port->stall)
		REEL_TRY(reel_stall_follow_change(news.port, news.thread, change));
	switch (change->event) {
	case REEL_SCHED_LEAVE:
		return on_leave(news);
	case REEL_SCHED_ARRIVE:
		return on_arrive(news);
	case REEL_SCHED_WAKE:
		return on_wake(news);
	case REEL_SCHED_FOUND:
		return on_found(news);
	case REEL_SCHED_BIRTH:
		news.thread->knows_width = false;
		REEL_TRY(forget(news.thread, false));
		return change->state == REEL_SCHED_RUNNABLE ? on_wake(news) : NULL;
	default:
		return forget(news.thread, reel_sched_is_current(&news.port->engine->sched, change->thread));
	}
}
