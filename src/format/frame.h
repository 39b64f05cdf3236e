/* reel_record_frame for loops over millions of records: ordinary samples are framed in line. */
#pragma once

#include "format/record.h"

/** The sample fields of variable length that the fast path does not step over. */
#define REEL_SAMPLE_RARE_BITS                                                                                          \
	(~(uint64_t)(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | \
		     PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD |                   \
		     PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW))

/** What framing needs of a meta, copied so that it stays in registers. */
struct reel_framer {
	const struct reel_meta *meta; // Borrowed.
	const struct reel_event *first;
	struct reel_event *const *near_ids;
	uint64_t first_near_id, near_count;
	unsigned id_offset;
	uint32_t least_size; // Of a sample, to hold its id. Unreachable where the fast path does not apply.
};

static inline struct reel_framer reel_framer_make(const struct reel_meta *meta)
{
	const struct reel_event *first = meta->events.items[0];
	unsigned id_offset = meta->events.count > 1 ? first->layout.id : 0;
	return (struct reel_framer){
		.meta = meta,
		.first = first,
		.near_ids = meta->near_ids.items,
		.first_near_id = meta->first_near_id,
		.near_count = meta->near_ids.count,
		.id_offset = id_offset,
		.least_size = meta->swap ? UINT32_MAX : id_offset + 8,
	};
}

/** The event of the sample at `data`, or NULL if it is anything but an ordinary, well-formed sample. */
REEL_INLINE const struct reel_event *reel_frame_sample(const struct reel_framer *framer, const uint8_t *data,
						       size_t available, uint32_t *size)
{
	if (REEL_UNLIKELY(available < REEL_RECORD_HEADER_SIZE))
		return NULL;
	*size = reel_load16(data + 6, false);
	if (REEL_UNLIKELY(reel_load32(data, false) != REEL_RECORD_SAMPLE || *size > available ||
			  *size < framer->least_size))
		return NULL;
	const struct reel_event *event = framer->first;
	if (framer->id_offset) {
		uint64_t id = reel_load64(data + framer->id_offset, false), near = id - framer->first_near_id;
		event = REEL_LIKELY(near < framer->near_count) ? framer->near_ids[near] :
								 reel_table_get(&framer->meta->by_id, id);
		if (REEL_UNLIKELY(!event || event->layout.id != framer->id_offset))
			return NULL;
	}
	uint64_t type = event->attr.sample_type, end = event->layout.fixed_size;
	if (type & PERF_SAMPLE_CALLCHAIN) {
		if (REEL_UNLIKELY(end + 8 > *size || reel_load64(data + end, false) > REEL_MAX_RECORD_SIZE))
			return NULL;
		end += 8 + 8 * reel_load64(data + end, false);
	}
	if (type & PERF_SAMPLE_RAW) {
		if (REEL_UNLIKELY(end + 4 > *size))
			return NULL;
		end += 4 + (uint64_t)reel_load32(data + end, false);
	}
	return REEL_LIKELY(end == *size && !(type & REEL_SAMPLE_RARE_BITS)) ? event : NULL;
}

/** A stored time of all ones means none. */
REEL_INLINE uint64_t reel_stored_time(const uint8_t *at, bool swap)
{
	uint64_t time = reel_load64(at, swap);
	return REEL_UNLIKELY(time == UINT64_MAX) ? 0 : time;
}

REEL_INLINE enum reel_frame_status reel_framer_next(const struct reel_framer *framer, const uint8_t *data,
						    size_t available, struct reel_record *record)
{
	uint32_t size;
	const struct reel_event *event = reel_frame_sample(framer, data, available, &size);
	if (REEL_UNLIKELY(!event)) {
		struct reel_record other; // Apart, so that *record can live in registers.
		enum reel_frame_status status = reel_record_frame(framer->meta, data, available, &other);
		*record = other;
		return status;
	}
	uint64_t time = event->layout.time ? reel_stored_time(data + event->layout.time, false) : 0;
	*record = (struct reel_record){ data, event, { time, 0 }, size, REEL_RECORD_SAMPLE };
	return REEL_FRAME_OK;
}
