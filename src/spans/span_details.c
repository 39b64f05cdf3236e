#include "spans/span_details.h"

#include <inttypes.h>
#include <stdio.h>

#include "format/features.h"
#include "format/wait_notes.h"
#include "spans/span_open.h"
#include "spans/span_port.h"
#include "spans/span_threads.h"

static const char *const softirqs[] = { "HI",	    "TIMER",   "NET_TX", "NET_RX",  "BLOCK",
					"IRQ_POLL", "TASKLET", "SCHED",	 "HRTIMER", "RCU" };

static const struct reel_field *field_of(const struct reel_event *event, const char *name)
{
	return event->tracepoint ? reel_tracepoint_field(event->tracepoint, name) : NULL;
}

void reel_span_details_find(struct reel_span_port *port, enum reel_span_flavor flavor, const struct reel_event *event,
			    struct reel_span_details *details)
{
	*details = (struct reel_span_details){ .flavor = flavor, .port = port };
	if (flavor == REEL_SPAN_SYSCALL) {
		details->number = field_of(event, "id");
		details->value = field_of(event, "ret");
		port->syscalls = reel_syscalls_for(reel_meta_string(port->meta, REEL_FEATURE_ARCH));
	} else if (flavor == REEL_SPAN_BLOCK) {
		details->value = field_of(event, "bytes");
		details->label = field_of(event, "rwbs");
	} else if (flavor == REEL_SPAN_IRQ) {
		details->number = field_of(event, "vec");
		details->label = field_of(event, "name");
	}
}

static bool read_number(const struct reel_field *field, struct reel_bytes raw, int64_t *number)
{
	uint64_t bits;
	if (!field || !reel_field_number(field, raw, &bits))
		return false;
	*number = (int64_t)bits;
	return true;
}

static void set_text(struct reel_open_span *span, const char *text)
{
	reel_span_set_label(span, (struct reel_bytes){ (const uint8_t *)text, strlen(text) });
}

/** A 32-bit program numbers its calls differently. Nothing says that it is one, but all its maps are below 4 GiB. */
static bool is_32_bit(const struct reel_span_port *port, struct reel_span_thread *thread)
{
	if (!thread->knows_width && port->syscalls.compat) {
		struct reel_task task;
		reel_tasks_find(port->source.tasks, thread->sched.pid, thread->sched.tid, port->engine->sched.now,
				&task);
		bool has_vdso = false;
		const struct reel_mapping *mapping = reel_maps_next(task.maps, 0);
		for (; mapping && mapping->start <= UINT32_MAX; mapping = reel_maps_next(task.maps, mapping->end))
			has_vdso |= !strcmp(mapping->image->path, "[vdso]");
		thread->is_32_bit = has_vdso && !mapping;
		thread->knows_width = true;
	}
	return thread->is_32_bit;
}

static void name_syscall(struct reel_span_port *port, struct reel_open_span *span, int64_t number)
{
	char unnamed[REEL_SPAN_MAX_LABEL];
	const char *name = reel_syscall_name(&port->syscalls, number, is_32_bit(port, span->thread));
	if (!name)
		snprintf(unnamed, sizeof unnamed, "syscall_%" PRId64, number);
	set_text(span, name ? name : unnamed);
	span->key[1] = (uint64_t)number;
	span->thread->has_called = true;
}

struct note_hook {
	struct reel_span_hook hook;
	struct reel_span_rule *rule; // Borrowed.
};

/** A thread that is blocked in a call whose entry was not seen has been in it since before the recording. */
static struct reel_error *on_note(struct reel_span_engine *engine, const struct reel_span_hook *hook,
				  const struct reel_record *record)
{
	struct reel_span_rule *rule = ((const struct note_hook *)(const void *)hook)->rule;
	struct reel_wait_note note;
	if (!reel_wait_note_decode(record, &note) || note.syscall < 0 || note.since > engine->sched.begin ||
	    !note.tid || engine->sched.has_gaps)
		return NULL;
	struct reel_span_thread *thread = reel_span_thread_get(hook->port, note.pid, note.tid);
	REEL_TRY_ALLOC(thread);
	if (thread->has_called || thread->sched.is_new || thread->sched.exited)
		return NULL;
	struct reel_open_span *span = reel_span_open(hook->port, rule, thread, note.cpu);
	REEL_TRY_ALLOC(span);
	span->key[0] = note.tid;
	span->start = span->from = engine->sched.begin;
	span->open_start = span->dies_with_thread = true;
	name_syscall(hook->port, span, note.syscall);
	REEL_TRY(reel_span_set_key(span, note.tid));
	return engine->options->no_stacks ? NULL : reel_span_set_source(span, &span->source, record);
}

struct reel_error *reel_span_bind_noted_calls(struct reel_span_port *port, struct reel_span_rule *rule)
{
	REEL_EACH(event, &port->meta->events) {
		struct reel_span_hook *hook;
		if (!reel_event_is_wait_note(*event))
			continue;
		REEL_TRY(reel_span_port_hook(port, *event, sizeof(struct note_hook), on_note, &hook));
		((struct note_hook *)(void *)hook)->rule = rule;
	}
	return NULL;
}

static void name_softirq(struct reel_open_span *span, int64_t number)
{
	char name[REEL_SPAN_MAX_LABEL];
	if (number >= 0 && number < (int64_t)REEL_COUNT(softirqs))
		snprintf(name, sizeof name, "softirq:%s", softirqs[number]);
	else
		snprintf(name, sizeof name, "softirq:%" PRId64, number);
	set_text(span, name);
}

void reel_span_detail_start(const struct reel_span_details *details, struct reel_open_span *span,
			    const struct reel_record *record)
{
	if (details->flavor == REEL_SPAN_GENERAL)
		return;
	struct reel_bytes raw = reel_sample_raw(record), label;
	int64_t number;
	read_number(details->value, raw, &span->value);
	if (details->label && reel_field_bytes(details->label, raw, &label))
		reel_span_set_label(span, label);
	if (!read_number(details->number, raw, &number))
		return;
	if (details->flavor == REEL_SPAN_SYSCALL)
		name_syscall(details->port, span, number);
	else
		name_softirq(span, number);
}

static bool label_has(const struct reel_open_span *span, const char *part)
{
	return memmem(span->label, span->label_size, part, strlen(part));
}

bool reel_span_detail_end(const struct reel_span_details *details, struct reel_open_span *span,
			  const struct reel_record *record)
{
	if (details->flavor != REEL_SPAN_SYSCALL)
		return true;
	struct reel_bytes raw = reel_sample_raw(record);
	int64_t number = -1;
	read_number(details->number, raw, &number);
	// The calls that replace a thread's registers return under another number, or under none.
	if (number >= 0 && (uint64_t)number != span->key[1] && !label_has(span, "execve") &&
	    !label_has(span, "sigreturn"))
		return false;
	read_number(details->value, raw, &span->value);
	return true;
}
