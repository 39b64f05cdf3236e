#include "format/unmatched_notes.h"

#include <inttypes.h>

#include "base/escape.h"

enum { PAYLOAD_VERSION = 1, FIXED_SIZE = 20 };

bool reel_event_is_unmatched_note(const struct reel_event *event)
{
	return reel_event_is_fact(event) && !strcmp(event->name, REEL_UNMATCHED_EVENT);
}

bool reel_unmatched_note_encode(const struct reel_event *event, const struct reel_unmatched_note *note, uint64_t time,
				struct reel_buffer *out)
{
	REEL_LOCAL(reel_buffer) payload = { .swap = REEL_HOST_BIG_ENDIAN };
	reel_buffer_u16(&payload, PAYLOAD_VERSION);
	reel_buffer_u16(&payload, FIXED_SIZE);
	reel_buffer_u64(&payload, note->starts);
	reel_buffer_u64(&payload, note->ends);
	reel_fact_put_text(&payload, note->name);
	struct reel_sample sample = {
		.origin = { .pid = REEL_NO_ID, .tid = REEL_NO_ID, .time = time },
		.misc = PERF_RECORD_MISC_USER,
		.period = 1,
		.raw = reel_buffer_bytes(&payload),
	};
	return !payload.failed && reel_sample_encode(event, &sample, out) && !out->failed;
}

bool reel_unmatched_note_decode(const struct reel_record *record, struct reel_unmatched_note *note)
{
	if (record->type != REEL_RECORD_SAMPLE || !reel_event_is_unmatched_note(record->event))
		return false;
	struct reel_bytes raw = reel_sample_raw(record);
	struct reel_cursor cursor = reel_cursor_make(raw.data, raw.size, REEL_HOST_BIG_ENDIAN);
	uint16_t version = reel_cursor_u16(&cursor), name_at = reel_cursor_u16(&cursor);
	if (version != PAYLOAD_VERSION || name_at < FIXED_SIZE)
		return false;
	note->starts = reel_cursor_u64(&cursor);
	note->ends = reel_cursor_u64(&cursor);
	reel_cursor_bytes(&cursor, name_at - FIXED_SIZE);
	note->name = reel_cursor_string(&cursor);
	return !cursor.failed;
}

void reel_unmatched_note_print(const struct reel_unmatched_note *note, struct reel_buffer *out)
{
	reel_buffer_text(out, "span=");
	reel_escape_name(out, note->name);
	reel_buffer_printf(out, " starts=%" PRIu64 " ends=%" PRIu64, note->starts, note->ends);
}
