#include "spans/span_loop.h"

#include <sys/utsname.h>

#include "format/features.h"
#include "sched/wait_rules.h"
#include "spans/span_open.h"
#include "spans/span_threads.h"

enum { MAX_CALLS = 1024 };

struct loop_hook {
	struct reel_span_hook hook;
	struct reel_span_rule *rule; // Borrowed, as is the next.
	const struct reel_field *number;
	bool starts;
	const char *names[MAX_CALLS]; // Static; by number, for the calls in which a loop waits.
};

static void find_calls(const char *arch, const char *names[MAX_CALLS])
{
	REEL_LOCAL(reel_syscalls) syscalls = reel_syscalls_for(arch);
	for (int number = 0; number < MAX_CALLS; number++) {
		const char *name = reel_syscall_name(&syscalls, number, false), *call;
		for (size_t i = 0; name && (call = reel_wait_loop_call(i)); i++)
			if (!strcmp(name, call))
				names[number] = call;
	}
}

void reel_loop_filter(struct reel_buffer *filter)
{
	const char *names[MAX_CALLS] = { 0 };
	struct utsname machine;
	find_calls(uname(&machine) ? NULL : machine.machine, names);
	for (int number = 0; number < MAX_CALLS; number++)
		if (names[number])
			reel_buffer_printf(filter, "%sid == %d", filter->size ? " || " : "", number);
}

static struct reel_error *on_call(struct reel_span_engine *engine, const struct reel_span_hook *hook,
				  const struct reel_record *record)
{
	const struct loop_hook *loop = (const struct loop_hook *)(const void *)hook;
	uint64_t number;
	uint32_t tid = reel_sample_tid(record);
	if (!reel_field_number(loop->number, reel_sample_raw(record), &number) || number >= MAX_CALLS ||
	    !loop->names[number] || !tid || tid == REEL_NO_ID)
		return NULL;
	struct reel_open_span *span = reel_table_get(&loop->rule->by_key, tid);
	if (!loop->starts)
		return span ? reel_span_close(span, record) : NULL;
	if (span)
		REEL_TRY(reel_span_give_up(span));
	if (reel_span_is_blind(engine, loop->rule, REEL_NO_ID)) {
		reel_span_count_blind_start(engine, loop->rule);
		return NULL;
	}
	struct reel_span_thread *thread = reel_span_thread_get(hook->port, reel_sample_pid(record), tid);
	REEL_TRY_ALLOC(thread && (span = reel_span_open(hook->port, loop->rule, thread, reel_sample_cpu(record))));
	span->key[0] = tid;
	reel_span_set_label(span,
			    (struct reel_bytes){ (const uint8_t *)loop->names[number], strlen(loop->names[number]) });
	REEL_TRY(reel_span_set_key(span, tid));
	return reel_span_set_source(span, &span->source, record);
}

struct reel_error *reel_span_bind_loop(struct reel_span_port *port, struct reel_span_rule *rule,
				       struct reel_span_stacks *stacks)
{
	static const char *const names[] = { REEL_LOOP_START_EVENT, REEL_LOOP_END_EVENT };
	const struct reel_event *events[REEL_COUNT(names)];
	for (size_t i = 0; i < REEL_COUNT(names); i++) {
		REEL_TRY(reel_span_port_event(port, names[i], &events[i]));
		if (!events[i]->tracepoint || !reel_tracepoint_field(events[i]->tracepoint, "id"))
			return reel_error_new(REEL_ERR_UNSUPPORTED, "the samples of %s lack their fields", names[i]);
	}
	for (size_t i = 0; i < REEL_COUNT(names); i++) {
		struct reel_span_hook *hook;
		REEL_TRY(reel_span_port_hook(port, events[i], sizeof(struct loop_hook), on_call, &hook));
		struct loop_hook *loop = (struct loop_hook *)(void *)hook;
		hook->needs_every_hit = true;
		loop->rule = rule;
		loop->number = reel_tracepoint_field(events[i]->tracepoint, "id");
		loop->starts = !i;
		find_calls(reel_meta_string(port->meta, REEL_FEATURE_ARCH), loop->names);
	}
	rule->key_is_thread = true;
	stacks->span = events[0];
	return NULL;
}
