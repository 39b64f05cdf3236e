#include "spans/span_call_look.h"

#include "os/blocked_thread.h"

#define USUAL_STACK_SIZE REEL_MIB(8)
#if defined(__x86_64__) || defined(__i386__)
#define CALLS_PUSH_RETURN_ADDRESS true
#else
#define CALLS_PUSH_RETURN_ADDRESS false
#endif
#define READ_PATIENCE REEL_MS(20)

/** The read waits for the target's memory map and for its pages, and either may be why the call is slow. */
struct stack_read {
	struct reel_timed_call call;
	uint32_t tid, word;
	uint64_t address;
	bool is_read;
};

static void read_stack(struct reel_timed_call *call)
{
	struct stack_read *own = REEL_CONTAINER(call, struct stack_read, call);
	own->is_read =
		reel_thread_memory_read(own->tid, own->address, &own->word, sizeof own->word) == sizeof own->word;
}

static void free_read(struct reel_timed_call *call)
{
	free(REEL_CONTAINER(call, struct stack_read, call));
}

/** On x86 the return address lies at the frame, and nearly any later call from further up overwrites it. */
static bool has_lost_return_address(struct reel_timed_caller *caller, const struct reel_open_span *span)
{
	struct stack_read *own = malloc(sizeof *own);
	if (!own)
		return false;
	*own = (struct stack_read){ .call = { read_stack, free_read, span->pid, READ_PATIENCE },
				    .tid = span->thread->sched.tid,
				    .address = span->call.frame };
	if (!reel_timed_call_run(caller, &own->call))
		return false;
	bool is_lost = own->is_read && own->word != (uint32_t)span->call.caller;
	free(own);
	return is_lost;
}

bool reel_span_call_looks_gone(struct reel_timed_caller *caller, const struct reel_open_span *span)
{
	// A goroutine's stack moves, and it may be on any thread or none. A span from a marker has no caller.
	if (span->call.is_go || !span->call.caller)
		return span->call.left_at;
	if (CALLS_PUSH_RETURN_ADDRESS && has_lost_return_address(caller, span))
		return true;
	REEL_LOCAL(reel_buffer) scratch = { 0 };
	struct reel_blocked_thread thread;
	return (span->call.left_at || !span->rule->switches_stacks) &&
	       reel_blocked_thread_read(span->pid, span->thread->sched.tid, &thread, &scratch) &&
	       thread.has_registers && thread.sp > span->call.frame && thread.sp - span->call.frame < USUAL_STACK_SIZE;
}
