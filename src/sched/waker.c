#include "sched/waker.h"

/** Of a tracepoint's common_flags. */
enum { FLAG_HARDIRQ = 0x08, FLAG_SOFTIRQ = 0x10, FLAG_NMI = 0x40 };
enum { MAX_CACHED = 1 << 16 };

/** What a kernel function on the stack says. The first three are kinds of waker too. */
enum landmark {
	TIMER = REEL_WAKER_TIMER,
	DISK = REEL_WAKER_DISK,
	NETWORK = REEL_WAKER_NETWORK,
	PLAIN = REEL_WAKER_KINDS,
	LOCAL_PACKETS, // The queue that loopback and veth devices deliver from.
	RUN_BY_TASK,   // A task runs the softirqs that it has raised.
	RUN_BY_KERNEL, // The frames beyond are those of whatever was interrupted.
};

static const struct {
	const char *function;
	enum landmark landmark;
} known[] = {
	{ "hrtimer_wakeup", TIMER },	       { "__hrtimer_run_queues", TIMER },
	{ "hrtimer_interrupt", TIMER },	       { "call_timer_fn", TIMER },
	{ "run_timer_softirq", TIMER },	       { "bio_endio", DISK },
	{ "blk_update_request", DISK },	       { "blk_mq_end_request", DISK },
	{ "blk_mq_end_request_batch", DISK },  { "blk_complete_reqs", DISK },
	{ "blk_done_softirq", DISK },	       { "net_rx_action", NETWORK },
	{ "process_backlog", LOCAL_PACKETS },  { "__local_bh_enable_ip", RUN_BY_TASK },
	{ "__irq_exit_rcu", RUN_BY_KERNEL },   { "irq_exit_rcu", RUN_BY_KERNEL },
	{ "irq_exit", RUN_BY_KERNEL },	       { "run_ksoftirqd", RUN_BY_KERNEL },
	{ "handle_irq_event", RUN_BY_KERNEL },
};

/** The function's index in the table, or the table's size if it is not there. */
static size_t look_up(const char *function)
{
	size_t length = function ? strcspn(function, ".") : 0; // The compiler adds suffixes such as ".isra.0".
	size_t i = length ? 0 : REEL_COUNT(known);
	while (i < REEL_COUNT(known) &&
	       (known[i].function[0] != function[0] || strncmp(known[i].function, function, length) != 0 ||
		known[i].function[length]))
		i++;
	return i;
}

const char *reel_waker_landmark(const char *function)
{
	size_t i = look_up(function);
	return i < REEL_COUNT(known) ? known[i].function : NULL;
}

static enum landmark landmark_at(const struct reel_record *record, uint64_t address,
				 const struct reel_kernel_names *names, struct reel_table *landmarks)
{
	union reel_value *cached = reel_table_find(landmarks, address);
	if (cached)
		return (enum landmark)cached->number;
	size_t i = look_up(names->name(names->context, record, address));
	enum landmark landmark = i < REEL_COUNT(known) ? known[i].landmark : PLAIN;
	cached = landmarks->count < MAX_CACHED ? reel_table_put(landmarks, address) : NULL;
	if (cached)
		cached->number = landmark;
	return landmark;
}

/** A packet to a local socket is delivered in a softirq that its sender runs, so the sender is the waker. */
static enum reel_waker_kind read_stack(const struct reel_record *record, enum reel_waker_kind context,
				       const struct reel_kernel_names *names, struct reel_table *landmarks)
{
	struct reel_words chain = reel_sample_callchain(record);
	enum reel_waker_kind kind = context;
	bool is_local = false;
	for (size_t i = 0; i < chain.count; i++) {
		uint64_t address = reel_words_at(chain, i);
		if (address == (uint64_t)PERF_CONTEXT_KERNEL)
			continue;
		if (address >= (uint64_t)PERF_CONTEXT_MAX)
			break;
		enum landmark landmark = landmark_at(record, address, names, landmarks);
		if (landmark == RUN_BY_TASK && is_local && context == REEL_WAKER_SOFTIRQ)
			return REEL_WAKER_TASK;
		if (landmark == RUN_BY_TASK || landmark == RUN_BY_KERNEL)
			break;
		is_local |= landmark == LOCAL_PACKETS;
		if (landmark < PLAIN && kind == context)
			kind = (enum reel_waker_kind)landmark;
	}
	return kind;
}

struct reel_waker reel_waker_find(const struct reel_record *record, const struct reel_sched_fields *fields,
				  const struct reel_kernel_names *names, struct reel_table *landmarks)
{
	struct reel_bytes raw = reel_sample_raw(record);
	struct reel_waker waker = { reel_sample_pid(record), reel_sample_tid(record), reel_sample_cpu(record),
				    REEL_WAKER_TASK };
	uint64_t flags = 0;
	if (fields->common_flags)
		reel_field_number(fields->common_flags, raw, &flags);
	if (flags & (FLAG_HARDIRQ | FLAG_SOFTIRQ | FLAG_NMI)) {
		enum reel_waker_kind context = flags & (FLAG_HARDIRQ | FLAG_NMI) ? REEL_WAKER_IRQ : REEL_WAKER_SOFTIRQ;
		waker.kind = names->name ? read_stack(record, context, names, landmarks) : context;
	} else if (!waker.tid && !reel_sched_id(fields->common_pid, raw)) {
		waker.kind =
			REEL_WAKER_IRQ; // A CPU that idles by polling does the work of interrupts without taking them.
	}
	if (waker.kind != REEL_WAKER_TASK || !waker.tid)
		waker.pid = waker.tid = REEL_NO_ID;
	return waker;
}
