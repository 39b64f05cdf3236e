#include "format/wait_notes.h"

#include <inttypes.h>

#include "base/escape.h"
#include "format/facts.h"

enum {
	PAYLOAD_VERSION = 1,
	WAIT_FIXED_SIZE = 88,
	THROTTLE_FIXED_SIZE = 44,
	FLAG_FROZEN = 1,
	FLAG_RESTATED = 2,
};

struct reel_error *reel_wait_notes_declare(struct reel_meta *meta)
{
	REEL_TRY(reel_fact_event_declare(meta, REEL_WAIT_EVENT, PERF_SAMPLE_CALLCHAIN));
	return reel_fact_event_declare(meta, REEL_THROTTLE_EVENT, 0);
}

bool reel_event_is_wait_note(const struct reel_event *event)
{
	return reel_event_is_fact(event) && !strcmp(event->name, REEL_WAIT_EVENT);
}

bool reel_event_is_throttle_note(const struct reel_event *event)
{
	return reel_event_is_fact(event) && !strcmp(event->name, REEL_THROTTLE_EVENT);
}

bool reel_event_has_wait_stacks(const struct reel_event *event)
{
	const struct reel_attr *attr = &event->attr;
	bool counts_switches = attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_CONTEXT_SWITCHES &&
			       !(attr->sample_type & PERF_SAMPLE_READ);
	return attr->sample_type & PERF_SAMPLE_CALLCHAIN && (counts_switches || reel_event_is_wait_note(event));
}

/* Writing */

static struct reel_buffer begin_payload(uint16_t fixed_size)
{
	struct reel_buffer payload = { .swap = REEL_HOST_BIG_ENDIAN };
	reel_buffer_u16(&payload, PAYLOAD_VERSION);
	reel_buffer_u16(&payload, fixed_size);
	return payload;
}

/** The sample's own address is the innermost of its chain. */
static bool encode(const struct reel_event *event, struct reel_origin origin, struct reel_words chain,
		   const struct reel_buffer *payload, struct reel_buffer *out)
{
	bool in_kernel = chain.count > 1 && reel_words_at(chain, 0) == (uint64_t)PERF_CONTEXT_KERNEL;
	struct reel_sample sample = {
		.origin = origin,
		.misc = in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER,
		.ip = chain.count > 1 ? reel_words_at(chain, 1) : 0,
		.period = 1,
		.callchain = chain,
		.raw = reel_buffer_bytes(payload),
	};
	return !payload->failed && reel_sample_encode(event, &sample, out) && !out->failed;
}

bool reel_wait_note_encode(const struct reel_event *event, const struct reel_wait_note *note, struct reel_words chain,
			   struct reel_buffer *out)
{
	REEL_LOCAL(reel_buffer) payload = begin_payload(WAIT_FIXED_SIZE);
	reel_buffer_char(&payload, note->state);
	reel_buffer_char(&payload, (char)note->kind);
	reel_buffer_char(&payload, (char)note->object);
	reel_buffer_char(&payload,
			 (char)((note->is_frozen ? FLAG_FROZEN : 0) | (note->is_restated ? FLAG_RESTATED : 0)));
	reel_buffer_u64(&payload, (uint64_t)note->syscall);
	for (size_t i = 0; i < REEL_WAIT_ARGUMENTS; i++)
		reel_buffer_u64(&payload, note->arguments[i]);
	reel_buffer_u64(&payload, note->since ? note->time - note->since : UINT64_MAX);
	reel_buffer_u32(&payload, note->owner_pid);
	reel_buffer_u32(&payload, note->owner_tid);
	reel_buffer_u32(&payload, note->device_major);
	reel_buffer_u32(&payload, note->device_minor);
	reel_fact_put_text(&payload, note->call);
	reel_fact_put_text(&payload, note->path);
	reel_fact_put_text(&payload, note->device);
	reel_fact_put_text(&payload, note->owner_name);
	struct reel_origin origin = { .pid = note->pid, .tid = note->tid, .cpu = note->cpu, .time = note->time };
	return encode(event, origin, chain, &payload, out);
}

bool reel_throttle_note_encode(const struct reel_event *event, const struct reel_throttle_note *note,
			       struct reel_buffer *out)
{
	REEL_LOCAL(reel_buffer) payload = begin_payload(THROTTLE_FIXED_SIZE);
	reel_buffer_u64(&payload, note->time - note->since);
	reel_buffer_u64(&payload, note->throttled);
	reel_buffer_u64(&payload, note->periods);
	reel_buffer_u64(&payload, note->quota);
	reel_buffer_u64(&payload, note->period);
	reel_fact_put_text(&payload, note->cgroup);
	struct reel_origin origin = { .pid = note->pid, .tid = note->pid, .time = note->time };
	return encode(event, origin, (struct reel_words){ 0 }, &payload, out);
}

/* Reading */

/** Gives a cursor at the first field, and in *texts one at the first text. Both have failed if the payload is bad. */
static struct reel_cursor open_payload(const struct reel_record *record, uint16_t fixed_size, struct reel_cursor *texts)
{
	struct reel_bytes raw = reel_sample_raw(record);
	struct reel_cursor fields = *texts = reel_cursor_make(raw.data, raw.size, REEL_HOST_BIG_ENDIAN);
	uint16_t version = reel_cursor_u16(&fields), texts_at = reel_cursor_u16(&fields);
	reel_cursor_bytes(texts, version == PAYLOAD_VERSION && texts_at >= fixed_size ? texts_at : UINT64_MAX);
	return fields;
}

bool reel_wait_note_decode(const struct reel_record *record, struct reel_wait_note *note)
{
	if (record->type != REEL_RECORD_SAMPLE || !reel_event_is_wait_note(record->event))
		return false;
	struct reel_cursor texts, fields = open_payload(record, WAIT_FIXED_SIZE, &texts);
	*note = (struct reel_wait_note){
		.pid = reel_sample_pid(record),
		.tid = reel_sample_tid(record),
		.cpu = reel_sample_cpu(record),
		.time = record->key.time,
	};
	note->state = (char)reel_cursor_u8(&fields);
	note->kind = reel_cursor_u8(&fields);
	note->object = reel_cursor_u8(&fields);
	uint8_t flags = reel_cursor_u8(&fields);
	note->is_frozen = flags & FLAG_FROZEN;
	note->is_restated = flags & FLAG_RESTATED;
	note->syscall = (int64_t)reel_cursor_u64(&fields);
	for (size_t i = 0; i < REEL_WAIT_ARGUMENTS; i++)
		note->arguments[i] = reel_cursor_u64(&fields);
	note->since = reel_sub_saturating(note->time, reel_cursor_u64(&fields));
	note->owner_pid = reel_cursor_u32(&fields);
	note->owner_tid = reel_cursor_u32(&fields);
	note->device_major = reel_cursor_u32(&fields);
	note->device_minor = reel_cursor_u32(&fields);
	note->call = reel_cursor_string(&texts);
	note->path = reel_cursor_string(&texts);
	note->device = reel_cursor_string(&texts);
	note->owner_name = reel_cursor_string(&texts);
	return !texts.failed;
}

bool reel_throttle_note_decode(const struct reel_record *record, struct reel_throttle_note *note)
{
	if (record->type != REEL_RECORD_SAMPLE || !reel_event_is_throttle_note(record->event))
		return false;
	struct reel_cursor texts, fields = open_payload(record, THROTTLE_FIXED_SIZE, &texts);
	*note = (struct reel_throttle_note){ .pid = reel_sample_pid(record), .time = record->key.time };
	note->since = reel_sub_saturating(note->time, reel_cursor_u64(&fields));
	note->throttled = reel_cursor_u64(&fields);
	note->periods = reel_cursor_u64(&fields);
	note->quota = reel_cursor_u64(&fields);
	note->period = reel_cursor_u64(&fields);
	note->cgroup = reel_cursor_string(&texts);
	return !texts.failed;
}

/* Text */

const char *reel_wait_kind_name(unsigned kind)
{
	static const char *const names[REEL_WAIT_KINDS] = { "unknown", "work", "sleep", "peer",	  "child",
							    "lock",    "disk", "page",	"stopped" };
	return names[kind < REEL_WAIT_KINDS ? kind : REEL_WAIT_UNKNOWN];
}

static void print_text(const char *key, const char *text, struct reel_buffer *out)
{
	if (!*text)
		return;
	reel_buffer_printf(out, " %s=", key);
	reel_escape_name(out, text);
}

static void print_wait(const struct reel_wait_note *note, struct reel_buffer *out)
{
	static const char *const objects[] = { "", "mutex", "file-lock", "task", "pipe", "local", "remote", "file" };
	reel_buffer_printf(out, "kind=%s", reel_wait_kind_name(note->kind));
	print_text("state", (char[]){ note->state, '\0' }, out);
	if (note->is_frozen)
		reel_buffer_text(out, " frozen=1");
	if (note->since)
		reel_buffer_printf(out, " age=%" PRIu64, note->time - note->since);
	print_text("call", note->call, out);
	for (size_t i = 0; note->syscall != REEL_NO_SYSCALL && i < REEL_WAIT_ARGUMENTS; i++)
		reel_buffer_printf(out, "%s%#" PRIx64, i ? "," : " args=", note->arguments[i]);
	print_text("on", note->object < REEL_COUNT(objects) ? objects[note->object] : "", out);
	if (note->owner_pid != REEL_NO_ID)
		reel_buffer_printf(out, " owner_pid=%" PRIu32, note->owner_pid);
	if (note->owner_tid != REEL_NO_ID)
		reel_buffer_printf(out, " owner_tid=%" PRIu32, note->owner_tid);
	print_text("owner", note->owner_name, out);
	print_text("device", note->device, out);
	print_text("path", note->path, out);
}

void reel_wait_notes_print(const struct reel_record *record, struct reel_buffer *out)
{
	struct reel_wait_note wait;
	struct reel_throttle_note throttle;
	if (reel_wait_note_decode(record, &wait)) {
		print_wait(&wait, out);
	} else if (reel_throttle_note_decode(record, &throttle)) {
		reel_buffer_printf(out, "throttled=%" PRIu64 " periods=%" PRIu64 " within=%" PRIu64, throttle.throttled,
				   throttle.periods, throttle.time - throttle.since);
		reel_buffer_printf(out, " quota=%" PRIu64 " period=%" PRIu64, throttle.quota, throttle.period);
		print_text("cgroup", throttle.cgroup, out);
	}
}
