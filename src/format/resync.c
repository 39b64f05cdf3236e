#include "format/resync.h"

#include "format/frame.h"
#include "format/sample.h"

/* A record that names its event and fills its size says much more than a bare header does. */
enum { WEAK = 1, STRONG = 2, CONVINCING = 4 };

static bool starts_run(const struct reel_meta *meta, struct reel_bytes bytes)
{
	unsigned evidence = 0;
	while (evidence < CONVINCING) {
		struct reel_record record;
		enum reel_frame_status status = reel_record_frame(meta, bytes.data, bytes.size, &record);
		if (status == REEL_FRAME_SHORT)
			return evidence >= STRONG || (evidence && !bytes.size);
		if (status != REEL_FRAME_OK || record.type > REEL_LARGEST_RECORD_TYPE)
			return false;
		bool is_strong = record.type == REEL_RECORD_SAMPLE || reel_record_changes_tasks(record.type);
		if (is_strong && reel_record_seems_harmed(&record, 0) && record.key.time)
			is_strong = false;
		evidence += is_strong ? STRONG : WEAK;
		bytes.data += record.size;
		bytes.size -= record.size;
	}
	return true;
}

size_t reel_resync(const struct reel_meta *meta, struct reel_bytes bytes, size_t limit)
{
	for (size_t at = 0; at < limit && at + REEL_RECORD_HEADER_SIZE <= bytes.size; at++) {
		uint32_t type = reel_load32(bytes.data + at, meta->swap);
		if (type - 1 < REEL_RECORD_USER_END && reel_record_type_name(type) &&
		    starts_run(meta, (struct reel_bytes){ bytes.data + at, bytes.size - at }))
			return at;
	}
	return limit;
}

bool reel_header_is_sane(const struct reel_meta *meta, struct reel_bytes bytes)
{
	struct reel_cursor cursor = reel_cursor_make(bytes.data, bytes.size, meta->swap);
	uint32_t type = reel_cursor_u32(&cursor);
	reel_cursor_u16(&cursor);
	uint16_t size = reel_cursor_u16(&cursor);
	return cursor.failed || (type && type <= REEL_LARGEST_RECORD_TYPE && size >= REEL_RECORD_HEADER_SIZE);
}

static bool sample_seems_harmed(const struct reel_record *record)
{
	const uint64_t largest_period = UINT64_C(1) << 56;
	const struct reel_event *event = record->event;
	uint64_t period = reel_sample_period(record);
	if (event->layout.period && (!period || period > largest_period))
		return true;
	if (event->layout.swap || event->attr.sample_type & REEL_SAMPLE_RARE_BITS)
		return false;
	// The lengths of a sample's fields must add up to the record's size.
	struct reel_framer framer = { .first = event, .least_size = REEL_RECORD_HEADER_SIZE };
	uint32_t size;
	return !reel_frame_sample(&framer, record->data, record->size, &size);
}

bool reel_record_seems_harmed(const struct reel_record *record, uint64_t near)
{
	const uint64_t largest_leap = REEL_SECONDS(30 * 86400);
	const uint32_t largest_pid = UINT32_C(1) << 22;
	if (record->type >= REEL_RECORD_KERNEL_END)
		return false;
	struct reel_origin origin = reel_record_origin(record);
	uint64_t time = record->key.time;
	if (near && (record->type == REEL_RECORD_SAMPLE || record->event->layout.trailer_time) &&
	    (!time || (time > near ? time - near : near - time) > largest_leap))
		return true;
	if ((origin.cpu != REEL_NO_ID && origin.cpu >= REEL_MAX_CPUS) ||
	    (origin.pid != REEL_NO_ID && origin.pid > largest_pid) ||
	    (origin.tid != REEL_NO_ID && origin.tid > largest_pid))
		return true;
	return record->type == REEL_RECORD_SAMPLE && sample_seems_harmed(record);
}
