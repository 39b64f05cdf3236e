#include "spans/span_stall.h"

#include "spans/span_open.h"

static void set_kind(struct reel_open_span *span, const char *kind)
{
	reel_span_set_label(span, (struct reel_bytes){ (const uint8_t *)kind, strlen(kind) });
}

static struct reel_error *begin(struct reel_span_port *port, struct reel_span_thread *thread, const char *kind,
				uint64_t start, uint32_t cpu)
{
	if (!reel_sched_covers(&port->engine->sched, &thread->sched, cpu) || thread->sched.exited ||
	    (thread->sched.pid && thread->sched.pid == port->engine->options->recorder_pid) ||
	    reel_span_is_blind(port->engine, port->stall, REEL_NO_ID))
		return NULL;
	struct reel_open_span *span = thread->stall = reel_span_open(port, port->stall, thread, cpu);
	REEL_TRY_ALLOC(span);
	span->key[0] = thread->sched.tid;
	span->dies_with_thread = true;
	span->start = span->from = start;
	set_kind(span, kind);
	return NULL;
}

static struct reel_error *end(struct reel_open_span *span, const struct reel_sched_change *change)
{
	if (change->time - span->start >= REEL_MIN_STALL)
		return reel_span_close(span, change->record);
	reel_span_discard(span);
	return NULL;
}

/** NULL for a state that says nothing: most waits of every kind are in 'S'. */
static const char *kind_of_state(char letter)
{
	if (letter == 'R')
		return "cpu";
	enum reel_wait_kind kind = letter == 'D' ? REEL_WAIT_DISK : REEL_WAIT_STOPPED;
	return letter == 'D' || letter == 'T' || letter == 't' ? reel_wait_kind_name(kind) : NULL;
}

struct reel_error *reel_stall_follow_change(struct reel_span_port *port, struct reel_span_thread *thread,
					    const struct reel_sched_change *change)
{
	struct reel_open_span *span = thread->stall;
	if (change->event == REEL_SCHED_FOUND || (change->event == REEL_SCHED_WAKE && !change->is_effective))
		return NULL;
	if (change->event == REEL_SCHED_ARRIVE)
		return span ? end(span, change) : NULL;
	// A stall goes on until its thread runs.
	if (change->event == REEL_SCHED_WAKE && span) {
		span->interrupt = change->waker.kind > REEL_WAKER_TASK ? change->waker.kind : 0;
		return NULL;
	}
	if (span && change->event == REEL_SCHED_LEAVE) // Its first news was a wake-up, but it was running then.
		reel_span_discard(span);
	else if (span)
		REEL_TRY(reel_span_give_up(span));
	const char *kind = change->state == REEL_SCHED_RUNNABLE ? "cpu" :
			   change->event == REEL_SCHED_LEAVE	? kind_of_state(change->letter) :
								  NULL;
	if (!kind)
		return NULL;
	REEL_TRY(begin(port, thread, kind, change->time, change->cpu));
	// A wake-up can overtake the switch of a thread that has not been seen yet, which may then run on for long.
	if (thread->stall && change->event == REEL_SCHED_WAKE && !thread->sched.letter && !thread->sched.is_new)
		thread->stall->visibility = REEL_TENTATIVE;
	if (thread->stall && change->event == REEL_SCHED_LEAVE && change->fields)
		return reel_span_set_source(thread->stall, &thread->stall->source, change->record);
	return NULL;
}

struct reel_error *reel_stall_follow_note(struct reel_span_port *port, struct reel_span_thread *thread,
					  const struct reel_wait_note *note)
{
	if (!reel_wait_kind_is_stall(note->kind)) {
		// A wait for a child after vfork is uninterruptible, and a user's rule can excuse any other.
		if (thread->stall && !thread->stall->alerted)
			reel_span_discard(thread->stall);
		return NULL;
	}
	if (thread->stall) {
		set_kind(thread->stall, reel_wait_kind_name(note->kind));
		return NULL;
	}
	REEL_TRY(begin(port, thread, reel_wait_kind_name(note->kind), thread->sched.since, note->cpu));
	if (thread->stall)
		thread->stall->open_start = thread->sched.is_assumed;
	return NULL;
}
