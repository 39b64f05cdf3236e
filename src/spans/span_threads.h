/* The threads that spans belong to, and what their births, deaths and new maps mean for open spans. */
#pragma once

#include "spans/span_state.h"

/** Finds or adds it. `pid` may be REEL_NO_ID. NULL when memory runs out. Threads stay in place until the sweep. */
struct reel_span_thread *reel_span_thread_add(struct reel_span_port *port, uint32_t pid, uint32_t tid);
void reel_span_threads_sweep(struct reel_span_engine *engine);
void reel_span_threads_release(struct reel_span_engine *engine);
/** For FORK, EXIT, COMM and MMAP records. */
struct reel_error *reel_span_threads_follow(struct reel_span_port *port, const struct reel_record *record);

static inline struct reel_span_thread *reel_span_thread_get(struct reel_span_port *port, uint32_t pid, uint32_t tid)
{
	struct reel_span_thread *thread = reel_table_get(&port->engine->threads, tid);
	if (REEL_LIKELY(thread && thread->epoch == port->engine->epoch && (thread->pid == pid || pid == REEL_NO_ID)))
		return thread;
	return reel_span_thread_add(port, pid, tid);
}
