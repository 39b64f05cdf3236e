#include "format/surroundings.h"

enum { VERSION = 1, FLAG_SWITCH_RECORDS = 1 };

static struct reel_lost_stretch read_stretch(struct reel_cursor *cursor)
{
	uint64_t start = reel_cursor_u64(cursor);
	return (struct reel_lost_stretch){ start, reel_cursor_u64(cursor) };
}

bool reel_surroundings_decode(const struct reel_meta *meta, struct reel_surroundings *surroundings)
{
	struct reel_bytes body = meta->features[REEL_FEATURE_SURROUNDINGS];
	struct reel_cursor cursor = reel_cursor_make(body.data, body.size, meta->swap);
	if (reel_cursor_u32(&cursor) != VERSION)
		return false;
	surroundings->has_switch_records = reel_cursor_u32(&cursor) & FLAG_SWITCH_RECORDS;
	surroundings->range.start = reel_cursor_u64(&cursor);
	surroundings->range.end = reel_cursor_u64(&cursor);
	surroundings->begin = reel_cursor_u64(&cursor);
	surroundings->end = reel_cursor_u64(&cursor);
	surroundings->loss_before = read_stretch(&cursor);
	surroundings->loss_after = read_stretch(&cursor);
	surroundings->before = reel_cursor_bytes(&cursor, reel_cursor_u64(&cursor));
	surroundings->after = reel_cursor_bytes(&cursor, reel_cursor_u64(&cursor));
	return !cursor.failed && surroundings->range.end && surroundings->range.start <= surroundings->range.end &&
	       surroundings->end < REEL_FAKE_TIME;
}

void reel_surroundings_encode(const struct reel_surroundings *surroundings, struct reel_buffer *out)
{
	const uint64_t times[] = {
		surroundings->range.start,
		surroundings->range.end,
		surroundings->begin,
		surroundings->end,
		surroundings->loss_before.start,
		surroundings->loss_before.end,
		surroundings->loss_after.start,
		surroundings->loss_after.end,
	};
	reel_buffer_u32(out, VERSION);
	reel_buffer_u32(out, surroundings->has_switch_records ? FLAG_SWITCH_RECORDS : 0);
	for (size_t i = 0; i < REEL_COUNT(times); i++)
		reel_buffer_u64(out, times[i]);
	reel_buffer_u64(out, surroundings->before.size);
	reel_buffer_add(out, surroundings->before.data, surroundings->before.size);
	reel_buffer_u64(out, surroundings->after.size);
	reel_buffer_add(out, surroundings->after.data, surroundings->after.size);
}

bool reel_surroundings_next(const struct reel_meta *meta, struct reel_bytes *rest, struct reel_record *record)
{
	if (!rest->size || reel_record_frame(meta, rest->data, rest->size, record) != REEL_FRAME_OK)
		return false;
	*rest = (struct reel_bytes){ rest->data + record->size, rest->size - record->size };
	return true;
}

bool reel_event_marks_moments(const struct reel_event *event)
{
	return event->attr.type == PERF_TYPE_TRACEPOINT || strstr(event->name, "probe:");
}

bool reel_surroundings_omit(const struct reel_event *event)
{
	return !strcmp(event->name, "sched:sched_stat_runtime") || !strcmp(event->name, "sched:sched_migrate_task") ||
	       (!strcmp(event->name, "sched:sched_wakeup") && reel_meta_find_event(event->meta, "sched:sched_waking"));
}

bool reel_surroundings_matter(const struct reel_meta *meta)
{
	REEL_EACH(event, &meta->events)
		if (reel_event_marks_moments(*event) || reel_attr_has(&(*event)->attr, REEL_ATTR_CONTEXT_SWITCH))
			return meta->events.items[0]->layout.time;
	return false;
}
