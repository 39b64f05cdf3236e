#include "recorder/stacks/stack_holes.h"

#include <unistd.h>

#include "os/blocked_thread.h"

bool reel_stack_may_have_hole(const struct reel_record *record, const struct reel_sample *sample, uint64_t sp)
{
	size_t size = sample->user_stack.size;
	return size < record->event->attr.sample_stack_user && (!size || (sp + size) % (uint64_t)getpagesize() == 0);
}

/** Whether a thread that wakes and then blocks at the same place again is sure to give another sample. */
static bool samples_each_wait(const struct reel_event *event)
{
	static const char call[] = "syscalls:sys_enter";
	const struct reel_attr *attr = &event->attr;
	if (reel_attr_has(attr, REEL_ATTR_FREQ) || attr->sample_period != 1)
		return false;
	return (attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_CONTEXT_SWITCHES) ||
	       (attr->type == PERF_TYPE_TRACEPOINT &&
		(strstr(event->name, "sched:sched_switch") || strstr(event->name, call)));
}

bool reel_stack_read_again(const struct reel_record *record, const struct reel_sample *sample, uint64_t sp,
			   struct reel_buffer *stack)
{
	const struct reel_bytes copy = sample->user_stack;
	const size_t wanted = record->event->attr.sample_stack_user;
	uint8_t *bytes = reel_buffer_room(stack, wanted);
	// Most such copies end with their stack, which one byte shows.
	if (!bytes || !reel_thread_memory_read(sample->origin.tid, sp + copy.size, bytes, 1))
		return false;
	stack->size = reel_thread_memory_read(sample->origin.tid, sp, bytes, wanted);
	REEL_LOCAL(reel_buffer) scratch = { 0 };
	struct reel_blocked_thread thread;
	return stack->size > copy.size && samples_each_wait(record->event) &&
	       reel_blocked_thread_read(sample->origin.pid, sample->origin.tid, &thread, &scratch) &&
	       thread.has_registers && thread.sp == sp;
}
