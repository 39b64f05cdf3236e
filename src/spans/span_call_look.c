#include "spans/span_call_look.h"

#include "os/blocked_thread.h"

#define USUAL_STACK_SIZE REEL_MIB(8)

/** On x86 the return address lies at the frame, and nearly any later call from further up overwrites it. */
static bool has_lost_return_address(const struct reel_open_span *span)
{
#if defined(__x86_64__) || defined(__i386__)
	uint32_t low_half;
	return reel_thread_memory_read(span->thread->sched.tid, span->call.frame, &low_half, sizeof low_half) ==
		       sizeof low_half &&
	       low_half != (uint32_t)span->call.caller;
#else
	(void)span;
	return false;
#endif
}

bool reel_span_call_looks_gone(const struct reel_open_span *span)
{
	// A goroutine's stack moves, and it may be on any thread or none. A span from a marker has no caller.
	if (span->call.is_go || !span->call.caller)
		return span->call.left_at;
	if (has_lost_return_address(span))
		return true;
	REEL_LOCAL(reel_buffer) scratch = { 0 };
	struct reel_blocked_thread thread;
	return (span->call.left_at || !span->rule->switches_stacks) &&
	       reel_blocked_thread_read(span->pid, span->thread->sched.tid, &thread, &scratch) &&
	       thread.has_registers && thread.sp > span->call.frame && thread.sp - span->call.frame < USUAL_STACK_SIZE;
}
