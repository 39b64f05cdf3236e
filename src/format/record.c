#include "format/record.h"

const char *reel_record_type_name(uint32_t type)
{
	static const char *const names[REEL_RECORD_USER_END] = {
#define NAME(type) [REEL_RECORD_##type] = #type
		NAME(MMAP),
		NAME(LOST),
		NAME(COMM),
		NAME(EXIT),
		NAME(THROTTLE),
		NAME(UNTHROTTLE),
		NAME(FORK),
		NAME(READ),
		NAME(SAMPLE),
		NAME(MMAP2),
		NAME(AUX),
		NAME(ITRACE_START),
		NAME(LOST_SAMPLES),
		NAME(SWITCH),
		NAME(SWITCH_CPU_WIDE),
		NAME(NAMESPACES),
		NAME(KSYMBOL),
		NAME(BPF_EVENT),
		NAME(CGROUP),
		NAME(TEXT_POKE),
		NAME(AUX_OUTPUT_HW_ID),
		NAME(CALLCHAIN_DEFERRED),
		NAME(HEADER_ATTR),
		NAME(HEADER_EVENT_TYPE),
		NAME(HEADER_TRACING_DATA),
		NAME(HEADER_BUILD_ID),
		NAME(FINISHED_ROUND),
		NAME(ID_INDEX),
		NAME(AUXTRACE_INFO),
		NAME(AUXTRACE),
		NAME(AUXTRACE_ERROR),
		NAME(THREAD_MAP),
		NAME(CPU_MAP),
		NAME(STAT_CONFIG),
		NAME(STAT),
		NAME(STAT_ROUND),
		NAME(EVENT_UPDATE),
		NAME(TIME_CONV),
		NAME(HEADER_FEATURE),
		NAME(COMPRESSED),
		NAME(FINISHED_INIT),
		NAME(COMPRESSED2),
		NAME(BPF_METADATA),
		NAME(SCHEDSTAT_CPU),
		NAME(SCHEDSTAT_DOMAIN),
	};
	return type < REEL_RECORD_USER_END ? names[type] : NULL;
}

/* Some kernels make these three types too long by whole trailers, so their true end follows from their body. */
static size_t measure_body(const struct reel_record *record)
{
	struct reel_cursor cursor = reel_cursor_make(record->data, record->size, record->event->layout.swap);
	reel_cursor_bytes(&cursor, REEL_RECORD_HEADER_SIZE + sizeof(uint64_t));
	if (record->type == REEL_RECORD_TEXT_POKE) {
		size_t old_size = reel_cursor_u16(&cursor), new_size = reel_cursor_u16(&cursor);
		reel_cursor_bytes(&cursor, old_size + new_size);
	} else {
		reel_cursor_u64(&cursor);
		if (record->type == REEL_RECORD_KSYMBOL)
			reel_cursor_string(&cursor);
	}
	return reel_align8(record->size - cursor.left);
}

size_t reel_record_trailer_end(const struct reel_record *record)
{
	size_t trailer_size = record->event->layout.trailer_size;
	if (!trailer_size || record->type >= REEL_RECORD_KERNEL_END || record->type == REEL_RECORD_SAMPLE ||
	    record->size < REEL_RECORD_HEADER_SIZE + trailer_size)
		return 0;
	if (record->type != REEL_RECORD_KSYMBOL && record->type != REEL_RECORD_BPF_EVENT &&
	    record->type != REEL_RECORD_TEXT_POKE)
		return record->size;
	size_t end = measure_body(record) + trailer_size;
	return REEL_MIN(end, record->size);
}

struct reel_cursor reel_record_body(const struct reel_record *record)
{
	size_t trailer_end = reel_record_trailer_end(record);
	size_t end = trailer_end ? trailer_end - record->event->layout.trailer_size : record->size;
	return reel_cursor_make(record->data + REEL_RECORD_HEADER_SIZE, end - REEL_RECORD_HEADER_SIZE,
				record->event->layout.swap);
}

/* Where the fields of an origin lie in one record, from its start. 0 means absent. */
struct places {
	size_t tid, time, id, stream_id, cpu;
};

static struct places find_places(const struct reel_record *record)
{
	const struct reel_layout *layout = &record->event->layout;
	if (record->type == REEL_RECORD_SAMPLE)
		return (struct places){ layout->tid, layout->time, layout->id, layout->stream_id, layout->cpu };
	size_t end = reel_record_trailer_end(record);
#define BACK(field) (end && layout->trailer_##field ? end - layout->trailer_##field : 0)
	return (struct places){ BACK(tid), BACK(time), BACK(id), BACK(stream_id), BACK(cpu) };
}

struct reel_origin reel_record_origin(const struct reel_record *record)
{
	struct places at = find_places(record);
	bool swap = record->event->layout.swap;
	return (struct reel_origin){
		.pid = at.tid ? reel_load32(record->data + at.tid, swap) : REEL_NO_ID,
		.tid = at.tid ? reel_load32(record->data + at.tid + 4, swap) : REEL_NO_ID,
		.cpu = at.cpu ? reel_load32(record->data + at.cpu, swap) : REEL_NO_ID,
		.time = at.time ? record->key.time : 0,
		.id = at.id ? reel_load64(record->data + at.id, swap) : 0,
		.stream_id = at.stream_id ? reel_load64(record->data + at.stream_id, swap) : 0,
	};
}

void reel_record_patch_time(const struct reel_record *record, uint8_t *copy, uint64_t time)
{
	size_t at = find_places(record).time;
	if (at)
		reel_store64(copy + at, time, record->event->layout.swap);
}

void reel_record_patch_id(const struct reel_record *record, uint8_t *copy, uint64_t id)
{
	const struct reel_layout *layout = &record->event->layout;
	const uint64_t both = PERF_SAMPLE_ID | PERF_SAMPLE_IDENTIFIER;
	size_t at = find_places(record).id;
	if (!at)
		return;
	reel_store64(copy + at, id, layout->swap);
	if ((record->event->attr.sample_type & both) != both)
		return;
	// The ID field repeats the identifier, just ahead of whichever of these follow it.
	size_t after = 8 * ((layout->stream_id != 0) + (layout->cpu != 0));
	at = record->type == REEL_RECORD_SAMPLE ? layout->fixed_size - (layout->period ? 8U : 0U) : at;
	reel_store64(copy + at - after - 8, id, layout->swap);
}

size_t reel_record_begin(struct reel_buffer *out, uint32_t type, uint16_t misc)
{
	size_t begin = out->size;
	reel_buffer_u32(out, type);
	reel_buffer_u16(out, misc);
	reel_buffer_u16(out, 0);
	return begin;
}

static void add_trailer(struct reel_buffer *out, const struct reel_event *event, const struct reel_origin *origin)
{
	uint64_t type = event->attr.sample_type;
	uint64_t id = origin->id || !event->ids.count ? origin->id : event->ids.items[0];
	if (type & PERF_SAMPLE_TID) {
		reel_buffer_u32(out, origin->pid);
		reel_buffer_u32(out, origin->tid);
	}
	if (type & PERF_SAMPLE_TIME)
		reel_buffer_u64(out, origin->time);
	if (type & PERF_SAMPLE_ID)
		reel_buffer_u64(out, id);
	if (type & PERF_SAMPLE_STREAM_ID)
		reel_buffer_u64(out, origin->stream_id);
	if (type & PERF_SAMPLE_CPU) {
		reel_buffer_u32(out, origin->cpu);
		reel_buffer_u32(out, 0);
	}
	if (type & PERF_SAMPLE_IDENTIFIER)
		reel_buffer_u64(out, id);
}

bool reel_record_end(struct reel_buffer *out, size_t begin, const struct reel_event *event,
		     const struct reel_origin *origin)
{
	reel_buffer_fill(out, 0, (begin - out->size) & 7);
	if (event && event->layout.trailer_size)
		add_trailer(out, event, origin);
	size_t size = out->size - begin;
	if (size > REEL_MAX_RECORD_SIZE || out->failed) {
		out->size = begin;
		return false;
	}
	reel_store16(out->data + begin + 6, size, out->swap);
	return true;
}
