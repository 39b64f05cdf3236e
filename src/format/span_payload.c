/*
 * The payload is little-endian on every machine, since tools that convert a file's byte order leave raw data alone.
 * A later release may add fields behind the label's NUL. Only a change of meaning raises the version.
 */
#include "format/span_payload.h"

#include <inttypes.h>
#include <stdio.h>

#define SWAP REEL_HOST_BIG_ENDIAN
/** attr.config1 is this, plus the role times 256, plus the flavor. Software events do not use config1 or config2. */
#define MARKER UINT64_C(0x7370616e00000000)
#define MARKER_MASK UINT64_C(0xffffffffffff0000)

enum {
	ROLE_SHIFT = 8,
};

enum offset {
	AT_VERSION = 0,
	AT_OPEN_START = 1,
	AT_OPEN_END = 2,
	AT_APPROXIMATE = 3,
	AT_START = 4,
	AT_END = 12,
	AT_DURATION = 20,
	AT_UNTIL = 28,
	AT_KEY = 36,
	AT_KEY2 = 44,
	AT_VALUE = 52,
	AT_PEER_PID = 60,
	AT_PEER_TID = 64,
	AT_INTERRUPT = 68,
	AT_LABEL = 69,
	AT_INTERRUPT_KIND = 77, // Behind a wait's label, and only if an interrupt ended it.
	KIND_SIZE = 7,
};

_Static_assert(AT_LABEL + REEL_SPAN_MAX_LABEL < REEL_SPAN_MORE_AT, "the longest label fits");

#define NUMBER(field, at, bytes, sign)                                                                                 \
	{                                                                                                              \
		.name = (field), .type = (sign) ? "s64" : "u64", .kind = REEL_FIELD_NUMBER, .offset = (at),            \
		.size = (bytes), .is_signed = (sign), .swap = SWAP                                                     \
	}
#define TEXT(field, at)                                                                                                \
	{                                                                                                              \
		.name = (field), .type = "char[]", .kind = REEL_FIELD_ARRAY, .offset = (at), .element_size = 1,        \
		.is_text = true                                                                                        \
	}
#define LABEL(field) TEXT(field, AT_LABEL)
#define SHARED_FIELDS                                                                                                  \
	NUMBER("start", AT_START, 8, false), NUMBER("end", AT_END, 8, false),                                          \
		NUMBER("duration", AT_DURATION, 8, false), NUMBER("open_start", AT_OPEN_START, 1, false),              \
		NUMBER("open_end", AT_OPEN_END, 1, false)
#define WAIT_FIELDS(peer)                                                                                              \
	SHARED_FIELDS, LABEL("state"), NUMBER(peer, AT_PEER_TID, 4, true), NUMBER(peer "_pid", AT_PEER_PID, 4, true),  \
		NUMBER("by_interrupt", AT_INTERRUPT, 1, false), NUMBER("approximate", AT_APPROXIMATE, 1, false),       \
		TEXT("interrupt", AT_INTERRUPT_KIND)

static const struct reel_field general_fields[] = { SHARED_FIELDS, NUMBER("key", AT_KEY, 8, false),
						    NUMBER("key2", AT_KEY2, 8, false), LABEL("label") };
static const struct reel_field offcpu_fields[] = { WAIT_FIELDS("waker"), NUMBER("cpu_wait", AT_VALUE, 8, false) };
static const struct reel_field wait_fields[] = { WAIT_FIELDS("waker") };
static const struct reel_field waker_fields[] = { WAIT_FIELDS("woken") };
static const struct reel_field syscall_fields[] = { SHARED_FIELDS, LABEL("name"), NUMBER("id", AT_KEY2, 8, true),
						    NUMBER("ret", AT_VALUE, 8, true) };
static const struct reel_field block_fields[] = { SHARED_FIELDS, NUMBER("dev", AT_KEY, 8, false),
						  NUMBER("sector", AT_KEY2, 8, false),
						  NUMBER("bytes", AT_VALUE, 8, false), LABEL("rwbs") };
static const struct reel_field irq_fields[] = { SHARED_FIELDS, LABEL("name"), NUMBER("irq", AT_KEY2, 8, true) };
static const struct reel_field stat_fields[] = { SHARED_FIELDS, LABEL("name") };
static const struct reel_field stall_fields[] = { SHARED_FIELDS, LABEL("kind") };

#define FIELD_SET(flavor, list)                                                                                        \
	{                                                                                                              \
		.system = "span", .name = (flavor), .fields = (list), .field_count = REEL_COUNT(list)                  \
	}

static const struct reel_tracepoint waker_set = FIELD_SET("waker", waker_fields);
static const struct reel_tracepoint field_sets[REEL_SPAN_FLAVORS] = {
	[REEL_SPAN_GENERAL] = FIELD_SET("general", general_fields),
	[REEL_SPAN_OFFCPU] = FIELD_SET("offcpu", offcpu_fields),
	[REEL_SPAN_WAKEUP] = FIELD_SET("wakeup", wait_fields),
	[REEL_SPAN_SYSCALL] = FIELD_SET("syscall", syscall_fields),
	[REEL_SPAN_BLOCK] = FIELD_SET("block", block_fields),
	[REEL_SPAN_IRQ] = FIELD_SET("irq", irq_fields),
	[REEL_SPAN_STAT] = FIELD_SET("sched-stat", stat_fields),
	[REEL_SPAN_STALL] = FIELD_SET("stall", stall_fields),
	[REEL_SPAN_LOOP] = FIELD_SET("loop", stat_fields),
};

enum reel_span_role reel_span_role(const struct reel_event *event)
{
	const struct reel_attr *attr = &event->attr;
	if (REEL_LIKELY((attr->config1 & MARKER_MASK) != MARKER || attr->type != PERF_TYPE_SOFTWARE))
		return REEL_NOT_A_SPAN;
	uint8_t role = (uint8_t)(attr->config1 >> ROLE_SHIFT);
	return role == REEL_ROLE_SPAN || role == REEL_ROLE_WAKER ? role : REEL_NOT_A_SPAN;
}

enum reel_span_flavor reel_span_flavor(const struct reel_event *event)
{
	uint8_t flavor = (uint8_t)event->attr.config1;
	return flavor < REEL_SPAN_FLAVORS ? flavor : REEL_SPAN_GENERAL;
}

const char *reel_span_name(const struct reel_event *event)
{
	const char *colon = strchr(event->name, ':');
	return colon ? colon + 1 : event->name;
}

const struct reel_tracepoint *reel_span_usual_fields(enum reel_span_flavor flavor)
{
	return &field_sets[flavor];
}

/** A span event has no interrupt registers, so that word of its attr is free to hold the hash of its fields. */
struct reel_label reel_span_format_name(const struct reel_attr *attr)
{
	struct reel_label name;
	snprintf(name.text, sizeof name.text, "fields_%016" PRIx64, attr->sample_regs_intr);
	return name;
}

const struct reel_tracepoint *reel_span_own_format(const struct reel_meta *meta, const struct reel_attr *attr)
{
	if (!attr->sample_regs_intr || !meta || !meta->tracing)
		return NULL;
	const struct reel_label name = reel_span_format_name(attr);
	for (size_t i = meta->tracing->count; i--;) {
		const struct reel_tracepoint *format = &meta->tracing->tracepoints[i];
		if (!strcmp(format->system, REEL_SPAN_SYSTEM) && !strcmp(format->name, name.text))
			return format;
	}
	return NULL;
}

const struct reel_tracepoint *reel_span_fields(const struct reel_event *event)
{
	enum reel_span_role role = reel_span_role(event);
	if (role == REEL_NOT_A_SPAN)
		return NULL;
	const struct reel_tracepoint *own = reel_span_own_format(event->meta, &event->attr);
	return own ? own : role == REEL_ROLE_WAKER ? &waker_set : &field_sets[reel_span_flavor(event)];
}

/** perf wants the id at one place in all events' records, and that place follows from the fields around it. */
static uint64_t fields_beside(const struct reel_attr *first)
{
	const uint64_t own = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD | PERF_SAMPLE_RAW;
	const uint64_t around_id = PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;
	if ((first->sample_type & (PERF_SAMPLE_ID | PERF_SAMPLE_IDENTIFIER)) == PERF_SAMPLE_ID)
		return own | (first->sample_type & around_id);
	return own | PERF_SAMPLE_IDENTIFIER | (first->sample_type & PERF_SAMPLE_CPU);
}

struct reel_attr reel_span_attr(enum reel_span_role role, enum reel_span_flavor flavor, const struct reel_attr *first,
				const struct reel_attr *stacks, uint64_t fingerprint)
{
	struct reel_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		// No tool gives this event a meaning. With bpf-output, perf script would dump each payload as raw
		// bytes.
		.config = PERF_COUNT_SW_EMULATION_FAULTS,
		.config1 = MARKER | (uint64_t)role << ROLE_SHIFT | flavor,
		.config2 = fingerprint,
		.sample_period = 1,
		.sample_type = fields_beside(first),
		.read_format = first->read_format, // perf wants one format for all events.
		.clockid = first->clockid,
	};
	reel_attr_set(&attr, REEL_ATTR_SAMPLE_ID_ALL, reel_attr_has(first, REEL_ATTR_SAMPLE_ID_ALL));
	reel_attr_set(&attr, REEL_ATTR_USE_CLOCKID, reel_attr_has(first, REEL_ATTR_USE_CLOCKID));
	if (!stacks)
		return attr;
	attr.sample_type |= stacks->sample_type & PERF_SAMPLE_CALLCHAIN;
	if (attr.sample_type & PERF_SAMPLE_IDENTIFIER)
		attr.sample_type |= stacks->sample_type & PERF_SAMPLE_CPU;
	const uint64_t dump = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	if ((stacks->sample_type & dump) == dump) {
		attr.sample_type |= dump;
		attr.sample_regs_user = stacks->sample_regs_user;
		attr.sample_stack_user = stacks->sample_stack_user;
		reel_attr_set(&attr, REEL_ATTR_EXCLUDE_CALLCHAIN_USER,
			      reel_attr_has(stacks, REEL_ATTR_EXCLUDE_CALLCHAIN_USER));
	}
	return attr;
}

uint64_t reel_span_fingerprint(const struct reel_event *event)
{
	return event->attr.config2;
}

/** The payload, if the record has one that this release understands. */
static struct reel_bytes payload_of(const struct reel_record *record)
{
	const struct reel_bytes none = { 0 };
	if (record->type != REEL_RECORD_SAMPLE || !reel_span_role(record->event) || !record->event->layout.period)
		return none;
	struct reel_bytes raw = reel_sample_raw(record);
	if (raw.size < AT_LABEL || raw.data[AT_VERSION] != REEL_SPAN_VERSION)
		return none;
	return reel_load64(raw.data + AT_START, SWAP) <= reel_load64(raw.data + AT_END, SWAP) ? raw : none;
}

static const char interrupt_names[REEL_WAKER_KINDS][KIND_SIZE + 1] = {
	[REEL_WAKER_IRQ] = "irq",   [REEL_WAKER_SOFTIRQ] = "softirq", [REEL_WAKER_TIMER] = "timer",
	[REEL_WAKER_DISK] = "disk", [REEL_WAKER_NETWORK] = "network",
};

const char *reel_span_interrupt_name(const struct reel_span *span)
{
	return interrupt_names[span->interrupt];
}

/** A payload may only say that there was an interrupt, and have the task that it hit as the waker. */
static void decode_interrupt(const struct reel_record *record, struct reel_bytes raw, struct reel_span *span)
{
	span->interrupt = REEL_WAKER_IRQ;
	for (int kind = REEL_WAKER_IRQ; raw.size >= AT_INTERRUPT_KIND + KIND_SIZE && kind < REEL_WAKER_KINDS; kind++)
		if (!memcmp(raw.data + AT_INTERRUPT_KIND, interrupt_names[kind], KIND_SIZE))
			span->interrupt = (uint8_t)kind;
	if (reel_span_role(record->event) == REEL_ROLE_SPAN)
		span->peer_pid = span->peer_tid = REEL_NO_ID;
}

bool reel_span_decode(const struct reel_record *record, struct reel_span *span)
{
	struct reel_bytes raw = payload_of(record);
	if (!raw.size)
		return false;
	const uint8_t *at = raw.data;
	size_t room = REEL_MIN(raw.size - AT_LABEL, REEL_SPAN_MAX_LABEL);
	*span = (struct reel_span){
		.start = reel_load64(at + AT_START, SWAP),
		.end = reel_load64(at + AT_END, SWAP),
		.until = reel_load64(at + AT_UNTIL, SWAP),
		.key = { reel_load64(at + AT_KEY, SWAP), reel_load64(at + AT_KEY2, SWAP) },
		.value = (int64_t)reel_load64(at + AT_VALUE, SWAP),
		.peer_pid = reel_load32(at + AT_PEER_PID, SWAP),
		.peer_tid = reel_load32(at + AT_PEER_TID, SWAP),
		.open_start = at[AT_OPEN_START],
		.open_end = at[AT_OPEN_END],
		.approximate = at[AT_APPROXIMATE],
		.label = { at + AT_LABEL, strnlen((const char *)at + AT_LABEL, room) },
	};
	if (REEL_UNLIKELY(raw.size > REEL_SPAN_MORE_AT && raw.size <= REEL_SPAN_MAX_PAYLOAD))
		span->more = (struct reel_bytes){ at + REEL_SPAN_MORE_AT, raw.size - REEL_SPAN_MORE_AT };
	if (at[AT_INTERRUPT])
		decode_interrupt(record, raw, span);
	return true;
}

size_t reel_span_payload_size(const struct reel_span *span)
{
	// With the u32 that gives its size, a RAW field fills whole words.
	size_t label_size = REEL_MIN(span->label.size, REEL_SPAN_MAX_LABEL);
	size_t used = REEL_MAX(AT_LABEL + label_size, span->interrupt ? AT_INTERRUPT_KIND + KIND_SIZE : 0U);
	used = REEL_UNLIKELY(span->more.size) ? REEL_SPAN_MORE_AT + span->more.size : used;
	return reel_align8(sizeof(uint32_t) + used) - sizeof(uint32_t);
}

size_t reel_span_encode(const struct reel_span *span, uint8_t *payload)
{
	size_t label_size = REEL_MIN(span->label.size, REEL_SPAN_MAX_LABEL);
	size_t size = reel_span_payload_size(span);
	reel_store64(payload + size - 8, 0, false);
	if (REEL_UNLIKELY(span->more.size)) {
		memset(payload + AT_LABEL, 0, REEL_SPAN_MORE_AT - AT_LABEL);
		memcpy(payload + REEL_SPAN_MORE_AT, span->more.data, span->more.size);
	}
	payload[AT_VERSION] = REEL_SPAN_VERSION;
	payload[AT_OPEN_START] = span->open_start;
	payload[AT_OPEN_END] = span->open_end;
	payload[AT_APPROXIMATE] = span->approximate;
	reel_store64(payload + AT_START, span->start, SWAP);
	reel_store64(payload + AT_END, span->end, SWAP);
	reel_store64(payload + AT_DURATION, span->end - span->start, SWAP);
	reel_store64(payload + AT_UNTIL, span->until, SWAP);
	reel_store64(payload + AT_KEY, span->key[0], SWAP);
	reel_store64(payload + AT_KEY2, span->key[1], SWAP);
	reel_store64(payload + AT_VALUE, (uint64_t)span->value, SWAP);
	reel_store32(payload + AT_PEER_PID, span->peer_pid, SWAP);
	reel_store32(payload + AT_PEER_TID, span->peer_tid, SWAP);
	payload[AT_INTERRUPT] = span->interrupt != 0;
	if (span->interrupt) {
		reel_store64(payload + AT_LABEL, 0, false);
		memcpy(payload + AT_INTERRUPT_KIND, reel_span_interrupt_name(span), KIND_SIZE);
	}
	for (size_t i = 0; i < label_size; i++)
		payload[AT_LABEL + i] = span->label.data[i];
	return size;
}

/** The payload's place in a copy of the record, or NULL. */
static uint8_t *payload_in(const struct reel_record *record, uint8_t *copy)
{
	struct reel_bytes raw = payload_of(record);
	return raw.size ? copy + (raw.data - record->data) : NULL;
}

bool reel_span_clip(const struct reel_record *record, uint8_t *copy, struct reel_range range)
{
	uint8_t *payload = payload_in(record, copy);
	if (!payload)
		return true;
	const struct reel_layout *layout = &record->event->layout;
	uint64_t until = reel_load64(payload + AT_UNTIL, SWAP);
	uint64_t from = reel_sub_saturating(until, reel_load64(copy + layout->period, layout->swap));
	// A span that ends just where the range starts is kept with no weight: it is counted where it ends.
	if (until < range.start || from >= range.end)
		return false;
	if (until > range.end) {
		reel_span_cut_short(record, copy, range.end);
		until = range.end;
	}
	reel_store64(copy + layout->period, reel_sub_saturating(until, REEL_MAX(from, range.start)), layout->swap);
	return true;
}

void reel_span_cut_short(const struct reel_record *record, uint8_t *copy, uint64_t edge)
{
	uint8_t *payload = payload_in(record, copy);
	if (!payload)
		return;
	uint64_t start = reel_load64(payload + AT_START, SWAP);
	uint64_t end = REEL_MAX(start, edge);
	if (reel_span_flavor(record->event) == REEL_SPAN_OFFCPU) {
		uint64_t cut_off = reel_sub_saturating(reel_load64(payload + AT_END, SWAP), end);
		reel_store64(payload + AT_VALUE, reel_sub_saturating(reel_load64(payload + AT_VALUE, SWAP), cut_off),
			     SWAP);
	}
	payload[AT_OPEN_END] = true;
	reel_store64(payload + AT_END, end, SWAP);
	reel_store64(payload + AT_UNTIL, end, SWAP);
	reel_store64(payload + AT_DURATION, end - start, SWAP);
}

void reel_span_extend(const struct reel_record *record, uint8_t *copy, uint64_t from)
{
	const uint8_t *payload = payload_in(record, copy);
	const struct reel_layout *layout = &record->event->layout;
	if (payload)
		reel_store64(copy + layout->period, reel_sub_saturating(reel_load64(payload + AT_UNTIL, SWAP), from),
			     layout->swap);
}

void reel_span_shift(const struct reel_record *record, uint8_t *copy, int64_t shift)
{
	static const enum offset times[] = { AT_START, AT_END, AT_UNTIL };
	uint8_t *payload = payload_in(record, copy);
	for (size_t i = 0; payload && i < REEL_COUNT(times); i++)
		reel_store64(payload + times[i], reel_load64(payload + times[i], SWAP) + (uint64_t)shift, SWAP);
}
