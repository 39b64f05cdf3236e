/*
 * A span as it is stored: a sample of the event span:NAME. Its period is the part of the duration that the sample
 * stands for, and its thread and stack are the span's own. docs/format.md has the bytes.
 */
#pragma once

#include "base/units.h"
#include "format/probe_format.h"
#include "format/sample.h"

#define REEL_SPAN_VERSION 1
#define REEL_SPAN_PREFIX "span:"
/** The companion of span:NAME: the same key, start, period and time, with the waker's thread and stack. */
#define REEL_WAKER_PREFIX "waker:"
#define REEL_SPAN_MAX_LABEL 63
#define REEL_SPAN_SYSTEM "span"
#define REEL_SPAN_MORE_AT 133 // Where the arguments of probes start, behind the longest label; see span_fields.h.
#define REEL_SPAN_MAX_PAYLOAD                                                                                          \
	(REEL_SPAN_MORE_AT + 15 +                                                                                      \
	 2 * (8 * REEL_PROBE_MAX_FIELDS + REEL_PROBE_MAX_STRINGS * (REEL_PROBE_MAX_STRING + 1)))

/** Says what a span's key, value and label mean. The numbers are stored. */
enum reel_span_flavor {
	REEL_SPAN_GENERAL, // key: as defined. label: a key that is text.
	REEL_SPAN_OFFCPU,  // key: tid. value: the last part, spent waiting for a CPU. label: the state, such as "S".
	REEL_SPAN_WAKEUP,  // key: tid. label: the state before, if that was seen; or "new". Also cpu-wait.
	REEL_SPAN_SYSCALL, // key: tid, number. value: the result. label: the call's name.
	REEL_SPAN_BLOCK,   // key: device, sector. value: bytes. label: such as "WS".
	REEL_SPAN_IRQ,	   // key: CPU, number. label: the handler's name, or "softirq:TIMER" and the like.
	REEL_SPAN_STAT,	   // key: tid. label: "sleep", "wait", "blocked" or "iowait".
	REEL_SPAN_STALL,   // key: tid. label: "cpu", "lock", "disk", "page" or "stopped".
	REEL_SPAN_LOOP,	   // key: tid. label: the call that returned.
	REEL_SPAN_FLAVORS,
};

enum reel_span_role { REEL_NOT_A_SPAN, REEL_ROLE_SPAN, REEL_ROLE_WAKER };

/** What ends a wait. Telling interrupts apart takes their kernel stack, with names. */
enum reel_waker_kind {
	REEL_WAKER_NONE,
	REEL_WAKER_TASK,
	REEL_WAKER_IRQ,
	REEL_WAKER_SOFTIRQ,
	REEL_WAKER_TIMER,
	REEL_WAKER_DISK,
	REEL_WAKER_NETWORK,
	REEL_WAKER_KINDS,
};

struct reel_span {
	uint64_t start, end; // The true ones; where one is open, the edge at which the span was cut.
	uint64_t until;	     // This sample stands for the `period` ns before this time.
	uint64_t key[2];
	int64_t value;
	uint32_t peer_pid, peer_tid; // The waker; in a companion, the thread woken. REEL_NO_ID if not known.
	bool open_start;	     // It began before the recording did.
	bool open_end;		     // It had not ended when this sample was made.
	bool approximate;	     // The stack is not its own, but an earlier one of the thread.
	uint8_t interrupt;	     // The reel_waker_kind of the interrupt that ended a wait; or 0.
	struct reel_bytes label;     // Borrowed; untrusted text with no NUL. May be empty.
	struct reel_bytes more; // Borrowed; the payload from REEL_SPAN_MORE_AT on. Empty unless it is made from probes.
};

/* Events */

enum reel_span_role reel_span_role(const struct reel_event *event);
/** These two need an event that has a role. The name is NAME, without the prefix. */
enum reel_span_flavor reel_span_flavor(const struct reel_event *event);
const char *reel_span_name(const struct reel_event *event);
/** The payload's fields, to use as event->tracepoint would be; it has no format text. NULL for other events. */
const struct reel_tracepoint *reel_span_fields(const struct reel_event *event);
/** Those that every span of the flavor has. */
const struct reel_tracepoint *reel_span_usual_fields(enum reel_span_flavor flavor);
/** The format that the attr of a span made from probes names, and its name. NULL if there is none. */
const struct reel_tracepoint *reel_span_own_format(const struct reel_meta *meta, const struct reel_attr *attr);
struct reel_label reel_span_format_name(const struct reel_attr *attr);
/**
 * The attr for a span event that can stand beside `first`, its recording's event 0. `stacks` is the attr of the
 * samples whose stacks it will carry, or NULL. `fingerprint` tells apart definitions of one name.
 */
struct reel_attr reel_span_attr(enum reel_span_role role, enum reel_span_flavor flavor, const struct reel_attr *first,
				const struct reel_attr *stacks, uint64_t fingerprint);
uint64_t reel_span_fingerprint(const struct reel_event *event);

/* Samples */

/** False unless the record is a sample of a span or a companion, with a sound payload. */
bool reel_span_decode(const struct reel_record *record, struct reel_span *span);
/** Writes the RAW field's bytes, at most REEL_SPAN_MAX_PAYLOAD, and gives their number. */
size_t reel_span_encode(const struct reel_span *span, uint8_t *payload);
size_t reel_span_payload_size(const struct reel_span *span);
/** Such as "timer"; empty if no interrupt ended the span. */
const char *reel_span_interrupt_name(const struct reel_span *span);
/** An argument of a probe at the span's start or end, or one of the marks `unwound` and `tail_call`. */
struct reel_span_field {
	const char *name; // Borrowed, as is the text. Both are untrusted.
	bool is_text, is_signed, is_hex;
	uint64_t number;
	struct reel_bytes text;
};

/** Steps through those that the span has, from *position = 0 until false. */
bool reel_span_next_field(const struct reel_event *event, const struct reel_span *span, size_t *position,
			  struct reel_span_field *field);
/** Appends them as in ` sql="SELECT 1" id=7`, each after a blank. Escaped. */
void reel_span_print_fields(const struct reel_event *event, const struct reel_span *span, struct reel_buffer *out);
/** Appends the details as `script` shows them: "start=1.000000000 duration=200000 state=S waker=17". Escaped. */
void reel_span_print(const struct reel_record *record, struct reel_buffer *out);
/** The same without the times, with a blank before each detail. */
void reel_span_print_details(const struct reel_record *record, struct reel_buffer *out);

/** Whether this sample is the one by which a span with both ends counts. Its duration is end - start. */
static inline bool reel_span_is_complete(const struct reel_span *span)
{
	return !span->open_start && !span->open_end && span->until == span->end;
}

/** Whether two samples of events with one name are pieces of one span. */
static inline bool reel_span_is_same(const struct reel_span *a, const struct reel_span *b)
{
	return a->start == b->start && a->key[0] == b->key[0] && a->key[1] == b->key[1];
}

/*
 * These change `copy`, a copy of the record's bytes, and leave its size and its own time alone.
 * They do nothing to a record that reel_span_decode refuses.
 */

/** Limits what the sample stands for to `range`. False if nothing of it lies there. */
bool reel_span_clip(const struct reel_record *record, uint8_t *copy, struct reel_range range);
/** Makes a span that had not ended before `edge` one that is still open there. Clipping does this by itself. */
void reel_span_cut_short(const struct reel_record *record, uint8_t *copy, uint64_t edge);
/** Makes the sample stand for the time from `from` on: for joining earlier pieces to the last one. */
void reel_span_extend(const struct reel_record *record, uint8_t *copy, uint64_t from);
/** Moves the payload's times to another clock. */
void reel_span_shift(const struct reel_record *record, uint8_t *copy, int64_t shift);
