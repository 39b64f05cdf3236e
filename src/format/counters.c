#include "format/counters.h"

/* Where one counter's words lie, from the record's start. */
struct place {
	size_t value, id;
};

static struct place find_counter(const struct reel_event *event, size_t index)
{
	uint64_t format = event->attr.read_format;
	size_t times = 8 * (!!(format & PERF_FORMAT_TOTAL_TIME_ENABLED) + !!(format & PERF_FORMAT_TOTAL_TIME_RUNNING));
	size_t start = event->layout.fixed_size;
	if (!(format & PERF_FORMAT_GROUP))
		return (struct place){ start, start + 8 + times };
	size_t value = start + 8 + times + index * (format & REEL_READ_FORMAT_LOST ? 24 : 16);
	return (struct place){ value, value + 8 };
}

/* Counter values without ids cannot be told apart, so such a sample counts as an ordinary one. */
size_t reel_sample_counter_count(const struct reel_record *record)
{
	const struct reel_event *event = record->event;
	if (REEL_LIKELY(!(event->attr.sample_type & PERF_SAMPLE_READ)) || record->type != REEL_RECORD_SAMPLE ||
	    !(event->attr.read_format & PERF_FORMAT_ID) || event->layout.fixed_size + 8U > record->size)
		return 0;
	uint64_t count = 1;
	if (event->attr.read_format & PERF_FORMAT_GROUP)
		count = reel_load64(record->data + event->layout.fixed_size, event->layout.swap);
	return count && count <= record->size && find_counter(event, count - 1).id + 8 <= record->size ? count : 0;
}

struct reel_counter reel_sample_counter(const struct reel_record *record, size_t index)
{
	struct place place = find_counter(record->event, index);
	uint64_t id = reel_load64(record->data + place.id, record->event->layout.swap);
	const struct reel_event *event = reel_meta_event_by_id(record->event->meta, id);
	return (struct reel_counter){ event ? event : record->event, id,
				      reel_load64(record->data + place.value, record->event->layout.swap) };
}

void reel_counter_patch_id(const struct reel_record *record, uint8_t *bytes, size_t index, uint64_t id)
{
	reel_store64(bytes + find_counter(record->event, index).id, id, record->event->layout.swap);
}

void reel_counter_patch_value(const struct reel_record *record, uint8_t *bytes, size_t index, uint64_t value)
{
	reel_store64(bytes + find_counter(record->event, index).value, value, record->event->layout.swap);
}

/* Inherited counters report their parent's id, but each thread counts for itself. */
static uint64_t stream_key(const struct reel_record *record, uint64_t id)
{
	uint32_t tid = reel_attr_has(&record->event->attr, REEL_ATTR_INHERIT) ? reel_sample_tid(record) : 0;
	return reel_hash_word(reel_hash_word(id)) + tid;
}

static struct reel_error *convert(struct reel_counter_totals *totals, const struct reel_record *record, uint8_t *bytes,
				  bool to_steps)
{
	bool swap = record->event->layout.swap;
	for (size_t i = 0, count = reel_sample_counter_count(record); i < count; i++) {
		struct place place = find_counter(record->event, i);
		uint64_t value = reel_load64(bytes + place.value, swap);
		union reel_value *total =
			reel_table_put(&totals->totals, stream_key(record, reel_load64(bytes + place.id, swap)));
		REEL_TRY_ALLOC(total);
		// A total that falls has started again, as when a tid is reused.
		uint64_t step = to_steps && value >= total->number ? value - total->number : value;
		total->number = to_steps ? value : total->number + step;
		reel_store64(bytes + place.value, to_steps ? step : total->number, swap);
	}
	return NULL;
}

struct reel_error *reel_counters_to_steps(struct reel_counter_totals *totals, const struct reel_record *record,
					  uint8_t *bytes)
{
	return convert(totals, record, bytes, true);
}

struct reel_error *reel_counters_to_totals(struct reel_counter_totals *totals, const struct reel_record *record,
					   uint8_t *bytes)
{
	return convert(totals, record, bytes, false);
}

void reel_counter_totals_release(struct reel_counter_totals *totals)
{
	reel_table_release(&totals->totals);
}
