#include "format/frame.h"

#include "format/sample.h"

#define LARGEST_PAYLOAD (UINT32_C(1) << 30)

/* What the kernel's records must hold between header and trailer. */
static const struct {
	uint8_t fixed_size;
	bool has_text; // A string follows the fixed part.
} bodies[REEL_RECORD_KERNEL_END] = {
	[REEL_RECORD_MMAP] = { 32, true },
	[REEL_RECORD_LOST] = { 16, false },
	[REEL_RECORD_COMM] = { 8, true },
	[REEL_RECORD_EXIT] = { 16, false }, // simpleperf leaves out the time that follows.
	[REEL_RECORD_THROTTLE] = { 24, false },
	[REEL_RECORD_UNTHROTTLE] = { 24, false },
	[REEL_RECORD_FORK] = { 16, false },
	[REEL_RECORD_READ] = { 16, false },
	[REEL_RECORD_MMAP2] = { 64, true },
	[REEL_RECORD_AUX] = { 24, false },
	[REEL_RECORD_ITRACE_START] = { 8, false },
	[REEL_RECORD_LOST_SAMPLES] = { 8, false },
	[REEL_RECORD_SWITCH_CPU_WIDE] = { 8, false },
	[REEL_RECORD_NAMESPACES] = { 16, false },
	[REEL_RECORD_KSYMBOL] = { 16, true },
	[REEL_RECORD_BPF_EVENT] = { 16, false },
	[REEL_RECORD_CGROUP] = { 8, true },
	[REEL_RECORD_TEXT_POKE] = { 12, false },
	[REEL_RECORD_AUX_OUTPUT_HW_ID] = { 8, false },
	[REEL_RECORD_CALLCHAIN_DEFERRED] = { 16, false },
};

/* Where the id lies if the record is of `event`, or 0. */
static size_t id_offset(const struct reel_record *record, const struct reel_event *event)
{
	if (record->type == REEL_RECORD_SAMPLE)
		return event->layout.id + 8U <= record->size ? event->layout.id : 0;
	struct reel_record trial = *record;
	trial.event = event;
	size_t end = reel_record_trailer_end(&trial);
	return end && event->layout.trailer_id ? end - event->layout.trailer_id : 0;
}

/* perf requires all events to keep the id in one place. Where they do not, try the places of the first few. */
static const struct reel_event *find_event(const struct reel_meta *meta, const struct reel_record *record)
{
	enum { MOST_TRIED = 32 };
	const struct reel_event *first = meta->events.items[0];
	if (meta->events.count == 1 || !first->layout.id)
		return first;
	for (size_t i = 0, previous = 0; i < meta->events.count && i < MOST_TRIED; i++) {
		size_t offset = id_offset(record, meta->events.items[i]);
		if (!offset || offset == previous)
			continue;
		previous = offset;
		uint64_t id = reel_load64(record->data + offset, meta->swap);
		const struct reel_event *event = id || i ? reel_meta_event_by_id(meta, id) : first;
		if (event && id_offset(record, event) == offset)
			return event;
	}
	// A task record means the same whichever event asked for it.
	return record->type != REEL_RECORD_SAMPLE || meta->forgives_ids ? first : NULL;
}

static enum reel_frame_status frame_kernel_record(struct reel_record *record)
{
	const struct reel_layout *layout = &record->event->layout;
	if (record->type == REEL_RECORD_SAMPLE) {
		struct reel_sample sample;
		if (!reel_sample_decode(record, &sample))
			return REEL_FRAME_BAD_BODY;
		record->key.time = layout->time ? reel_stored_time(record->data + layout->time, layout->swap) : 0;
		return REEL_FRAME_OK;
	}
	size_t trailer_end = reel_record_trailer_end(record);
	struct reel_cursor body = reel_record_body(record);
	reel_cursor_bytes(&body, bodies[record->type].fixed_size);
	if (bodies[record->type].has_text)
		reel_cursor_string(&body);
	if (body.failed || (layout->trailer_size && !trailer_end))
		return REEL_FRAME_BAD_BODY;
	if (layout->trailer_time)
		record->key.time = reel_stored_time(record->data + trailer_end - layout->trailer_time, layout->swap);
	return REEL_FRAME_OK;
}

/* Two types are followed by a payload that their header's size leaves out. */
static enum reel_frame_status add_payload(struct reel_record *record, size_t available)
{
	enum { LONGEST_TRACING_HEADER = 16 };
	if (record->type == REEL_RECORD_HEADER_TRACING_DATA && record->size > LONGEST_TRACING_HEADER)
		return REEL_FRAME_OK; // simpleperf keeps the payload inside.
	struct reel_cursor body = reel_record_body(record);
	uint64_t payload = record->type == REEL_RECORD_AUXTRACE ? reel_cursor_u64(&body) : reel_cursor_u32(&body);
	if (body.failed || payload > LARGEST_PAYLOAD)
		return REEL_FRAME_BAD_HEADER;
	record->size += payload;
	return record->size > available ? REEL_FRAME_SHORT : REEL_FRAME_OK;
}

enum reel_frame_status reel_record_frame(const struct reel_meta *meta, const uint8_t *data, size_t available,
					 struct reel_record *record)
{
	*record = (struct reel_record){ .data = data, .event = meta->events.items[0], .size = REEL_RECORD_HEADER_SIZE };
	if (available < REEL_RECORD_HEADER_SIZE)
		return REEL_FRAME_SHORT;
	record->type = reel_load32(data, meta->swap);
	record->size = reel_load16(data + 6, meta->swap);
	if (!record->type || record->size < REEL_RECORD_HEADER_SIZE)
		return REEL_FRAME_BAD_HEADER;
	if (record->size > available)
		return REEL_FRAME_SHORT;
	if (record->type == REEL_RECORD_AUXTRACE || record->type == REEL_RECORD_HEADER_TRACING_DATA)
		return add_payload(record, available);
	if (record->type >= REEL_RECORD_KERNEL_END)
		return REEL_FRAME_OK;
	const struct reel_event *event = find_event(meta, record);
	if (!event)
		return REEL_FRAME_UNKNOWN_ID;
	record->event = event;
	return frame_kernel_record(record);
}
