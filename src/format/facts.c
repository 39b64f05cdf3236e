/*
 * The payload is little-endian on every machine, since tools that convert a file's byte order leave raw data alone:
 *
 *   u16 version, u16 offset of the texts, u16 kind, u8 unit, u8 flags, u64 value, u64 held back, text NUL, detail NUL
 *
 * A later release may add fields in front of the texts, or texts behind them. Only a change of meaning raises the
 * version.
 */
#include "format/facts.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "base/escape.h"

#define EVENT_PREFIX "perfreel:"

enum {
	PAYLOAD_VERSION = 1,
	PAYLOAD_FIXED_SIZE = 24,
	FLAG_OPEN = 1,
	SOFTWARE_BPF_OUTPUT = 10, // The one software event that perf expects to carry raw data.
	PPM_PER_PERCENT = 10000,
};

/** Taken from the first event, so that the id and the trailer lie where they do in its records. */
static const uint64_t shared_fields = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
				      PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;

struct reel_error *reel_fact_event_declare(struct reel_meta *meta, const char *name, uint64_t more_fields)
{
	if (reel_meta_find_event(meta, name))
		return NULL;
	const struct reel_attr *first = &meta->events.items[0]->attr;
	struct reel_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = SOFTWARE_BPF_OUTPUT,
		.sample_period = 1,
		.sample_type =
			(first->sample_type & shared_fields) | PERF_SAMPLE_PERIOD | PERF_SAMPLE_RAW | more_fields,
		.read_format = first->read_format, // perf wants one format for all events.
		.clockid = first->clockid,
	};
	reel_attr_set(&attr, REEL_ATTR_SAMPLE_ID_ALL, reel_attr_has(first, REEL_ATTR_SAMPLE_ID_ALL));
	reel_attr_set(&attr, REEL_ATTR_USE_CLOCKID, reel_attr_has(first, REEL_ATTR_USE_CLOCKID));
	struct reel_event *event;
	REEL_TRY(reel_meta_add_event(meta, &attr, name, &event));
	return reel_meta_add_id(meta, event, reel_meta_unused_id(meta));
}

struct reel_error *reel_facts_declare(struct reel_meta *meta)
{
	if (!meta->events.count || !meta->events.items[0]->layout.id)
		return reel_error_new(REEL_ERR_UNSUPPORTED, "marks need a recording whose samples carry an event id");
	REEL_TRY(reel_fact_event_declare(meta, REEL_MARK_EVENT, 0));
	return reel_fact_event_declare(meta, REEL_TRIGGER_EVENT, 0);
}

bool reel_event_is_fact(const struct reel_event *event)
{
	return event->attr.type == PERF_TYPE_SOFTWARE && event->attr.config == SOFTWARE_BPF_OUTPUT &&
	       !strncmp(event->name, EVENT_PREFIX, strlen(EVENT_PREFIX));
}

void reel_fact_put_text(struct reel_buffer *payload, const char *text)
{
	size_t length = text ? strnlen(text, REEL_FACT_MAX_TEXT) : 0;
	while (length && ((uint8_t)text[length] & 0xc0) == 0x80)
		length--;
	reel_buffer_add(payload, text, length);
	reel_buffer_char(payload, '\0');
}

bool reel_fact_encode(const struct reel_meta *meta, const struct reel_fact *fact, struct reel_buffer *out)
{
	const struct reel_event *event =
		reel_meta_find_event(meta, fact->kind == REEL_FACT_MARK ? REEL_MARK_EVENT : REEL_TRIGGER_EVENT);
	if (!event)
		return false;

	REEL_LOCAL(reel_buffer) payload = { .swap = REEL_HOST_BIG_ENDIAN };
	reel_buffer_u16(&payload, PAYLOAD_VERSION);
	reel_buffer_u16(&payload, PAYLOAD_FIXED_SIZE);
	reel_buffer_u16(&payload, (uint16_t)fact->kind);
	reel_buffer_char(&payload, (char)fact->unit);
	reel_buffer_char(&payload, fact->is_open ? FLAG_OPEN : 0);
	reel_buffer_u64(&payload, fact->value);
	reel_buffer_u64(&payload, fact->held_back);
	reel_fact_put_text(&payload, fact->text);
	reel_fact_put_text(&payload, fact->detail);

	// Some readers index by CPU without a check, so a fact from no CPU goes on the first.
	struct reel_sample sample = {
		.origin = { .pid = fact->pid,
			    .tid = fact->tid,
			    .cpu = fact->cpu == REEL_NO_ID ? 0 : fact->cpu,
			    .time = fact->time },
		.misc = PERF_RECORD_MISC_USER,
		.period = 1,
		.raw = reel_buffer_bytes(&payload),
	};
	return !payload.failed && reel_sample_encode(event, &sample, out) && !out->failed;
}

bool reel_fact_decode(const struct reel_record *record, struct reel_fact *fact)
{
	if (record->type != REEL_RECORD_SAMPLE || !reel_event_is_fact(record->event) ||
	    (strcmp(record->event->name, REEL_MARK_EVENT) != 0 && strcmp(record->event->name, REEL_TRIGGER_EVENT) != 0))
		return false;
	struct reel_bytes raw = reel_sample_raw(record);
	struct reel_cursor cursor = reel_cursor_make(raw.data, raw.size, REEL_HOST_BIG_ENDIAN);
	uint16_t version = reel_cursor_u16(&cursor);
	uint16_t texts_at = reel_cursor_u16(&cursor);
	if (version != PAYLOAD_VERSION || texts_at < PAYLOAD_FIXED_SIZE)
		return false;

	*fact = (struct reel_fact){
		.time = record->key.time,
		.pid = reel_sample_pid(record),
		.tid = reel_sample_tid(record),
		.cpu = reel_sample_cpu(record),
	};
	fact->kind = reel_cursor_u16(&cursor);
	fact->unit = reel_cursor_u8(&cursor);
	fact->is_open = reel_cursor_u8(&cursor) & FLAG_OPEN;
	fact->value = reel_cursor_u64(&cursor);
	fact->held_back = reel_cursor_u64(&cursor);
	reel_cursor_bytes(&cursor, texts_at - PAYLOAD_FIXED_SIZE);
	fact->text = reel_cursor_string(&cursor);
	fact->detail = reel_cursor_string(&cursor);
	return !cursor.failed;
}

const char *reel_fact_kind_name(uint32_t kind)
{
	static const char *const names[] = { "mark", "event", "span", "rate", "exit", "pressure", "signal", "control" };
	return kind < REEL_COUNT(names) ? names[kind] : "unknown";
}

const char *reel_fact_unit_name(uint32_t unit)
{
	static const char *const names[] = { "", "", "", "ns", "per_second", "signal", "status", "ppm" };
	return unit < REEL_COUNT(names) ? names[unit] : "";
}

/** Only the signals whose numbers are the same on every architecture, as the file may come from another. */
static const char *signal_name(uint64_t number)
{
	static const char *const names[] = {
		[SIGHUP] = "SIGHUP",   [SIGINT] = "SIGINT",   [SIGQUIT] = "SIGQUIT", [SIGILL] = "SIGILL",
		[SIGTRAP] = "SIGTRAP", [SIGABRT] = "SIGABRT", [SIGFPE] = "SIGFPE",   [SIGKILL] = "SIGKILL",
		[SIGSEGV] = "SIGSEGV", [SIGPIPE] = "SIGPIPE", [SIGALRM] = "SIGALRM", [SIGTERM] = "SIGTERM",
	};
	return number < REEL_COUNT(names) ? names[number] : NULL;
}

struct reel_label reel_fact_value(const struct reel_fact *fact)
{
	struct reel_label label = { "" };
	switch (fact->unit) {
	case REEL_UNIT_NONE:
		break;
	case REEL_UNIT_NS:
		return reel_format_duration(fact->value);
	case REEL_UNIT_SIGNED:
		snprintf(label.text, sizeof label.text, "%" PRId64, (int64_t)fact->value);
		break;
	case REEL_UNIT_PER_SECOND:
		snprintf(label.text, sizeof label.text, "%.32s a second", reel_format_count(fact->value).text);
		break;
	case REEL_UNIT_SIGNAL:
		if (signal_name(fact->value))
			snprintf(label.text, sizeof label.text, "%s", signal_name(fact->value));
		else
			snprintf(label.text, sizeof label.text, "signal %" PRIu64, fact->value);
		break;
	case REEL_UNIT_STATUS:
		snprintf(label.text, sizeof label.text, "status %" PRIu64, fact->value);
		break;
	case REEL_UNIT_PPM:
		snprintf(label.text, sizeof label.text, "%.1f%%", (double)fact->value / PPM_PER_PERCENT);
		break;
	default:
		snprintf(label.text, sizeof label.text, "%" PRIu64, fact->value);
	}
	return label;
}

void reel_fact_print(const struct reel_fact *fact, struct reel_buffer *out)
{
	reel_escape_name(out, fact->text);
	if (fact->kind == REEL_FACT_MARK)
		return;
	if (fact->unit != REEL_UNIT_NONE)
		reel_buffer_printf(out, ": %s%s", reel_fact_value(fact).text, fact->is_open ? " and still open" : "");
	if (fact->tid != REEL_NO_ID)
		reel_buffer_printf(out, ", thread %" PRIu32, fact->tid);
	if (fact->detail && *fact->detail) {
		reel_buffer_text(out, " (");
		reel_escape_name(out, fact->detail);
		reel_buffer_char(out, ')');
	}
	if (fact->held_back)
		reel_buffer_printf(out, ", after %s held back", reel_format_count(fact->held_back).text);
}

static void json_cause(const struct reel_fact *fact, struct reel_json *json)
{
	reel_json_string(json, "rule", fact->text);
	if (fact->unit == REEL_UNIT_NONE)
		reel_json_string(json, "value", NULL);
	else if (fact->unit == REEL_UNIT_SIGNED)
		reel_json_i64(json, "value", (int64_t)fact->value);
	else
		reel_json_u64(json, "value", fact->value);
	reel_json_string(json, "unit", reel_fact_unit_name(fact->unit));
	reel_json_bool(json, "open", fact->is_open);
	reel_json_u64(json, "held_back", fact->held_back);
	reel_json_string(json, "detail", fact->detail ? fact->detail : "");
}

void reel_fact_json(const struct reel_fact *fact, struct reel_json *json, const char *key)
{
	reel_json_open(json, key, '{');
	reel_json_string(json, "kind", reel_fact_kind_name(fact->kind));
	reel_json_u64(json, "time_ns", fact->time);
	if (fact->kind == REEL_FACT_MARK)
		reel_json_string(json, "text", fact->text);
	else
		json_cause(fact, json);
	if (fact->tid != REEL_NO_ID) {
		reel_json_u64(json, "pid", fact->pid);
		reel_json_u64(json, "tid", fact->tid);
	}
	reel_json_close(json, '}');
}
