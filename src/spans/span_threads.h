/* The threads that spans belong to, and what their births, deaths and new maps mean for open spans. */
#pragma once

#include "spans/span_state.h"

/** Moves the thread to the list of the process that it now has. False when memory runs out. */
bool reel_span_thread_relist(struct reel_span_engine *engine, struct reel_span_thread *thread);
void reel_span_thread_release(struct reel_sched_thread *thread);
/** Drops the threads that are long dead. Until then, threads stay in place. */
void reel_span_threads_sweep(struct reel_span_engine *engine);
/** For FORK, EXIT, COMM and MMAP records, before the model sees them. */
struct reel_error *reel_span_threads_follow(struct reel_span_port *port, const struct reel_record *record);

/** NULL when memory runs out. */
REEL_INLINE struct reel_span_thread *reel_span_thread_of(struct reel_span_engine *engine,
							 struct reel_sched_thread *known)
{
	struct reel_span_thread *thread = (struct reel_span_thread *)known;
	return REEL_LIKELY(thread->listed_pid == known->pid + 1) || reel_span_thread_relist(engine, thread) ? thread :
													      NULL;
}

/** Finds or adds it. `pid` may be REEL_NO_ID. NULL when memory runs out. */
static inline struct reel_span_thread *reel_span_thread_get(struct reel_span_port *port, uint32_t pid, uint32_t tid)
{
	struct reel_sched_thread *known;
	struct reel_error *error = reel_sched_thread(&port->engine->sched, &port->source, pid, tid, &known);
	if (REEL_LIKELY(!error))
		return reel_span_thread_of(port->engine, known);
	reel_error_free(error);
	return NULL;
}
