#include "format/sample.h"

#define ANY_WEIGHT (PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT)

REEL_INLINE struct reel_words read_words(struct reel_cursor *cursor, uint64_t count)
{
	struct reel_bytes bytes = reel_cursor_array(cursor, count, sizeof(uint64_t));
	return (struct reel_words){ bytes.data, bytes.size / sizeof(uint64_t), cursor->swap };
}

static struct reel_words read_counters(struct reel_cursor *cursor, uint64_t format)
{
	uint64_t times = !!(format & PERF_FORMAT_TOTAL_TIME_ENABLED) + !!(format & PERF_FORMAT_TOTAL_TIME_RUNNING);
	uint64_t each = 1 + !!(format & PERF_FORMAT_ID) + !!(format & REEL_READ_FORMAT_LOST);
	if (!(format & PERF_FORMAT_GROUP))
		return read_words(cursor, times + each);
	struct reel_cursor peek = *cursor;
	uint64_t count = reel_cursor_u64(&peek);
	return read_words(cursor, 1 + times + REEL_MIN(count, REEL_MAX_RECORD_SIZE) * each);
}

/* A cursor at the call chain, or where it would be. */
REEL_INLINE struct reel_cursor skip_to_callchain(const struct reel_record *record, struct reel_words *counters)
{
	const struct reel_event *event = record->event;
	struct reel_cursor cursor = reel_cursor_make(record->data, record->size, event->layout.swap);
	reel_cursor_bytes(&cursor, event->layout.fixed_size);
	*counters = (struct reel_words){ 0 };
	if (REEL_UNLIKELY(event->attr.sample_type & PERF_SAMPLE_READ)) {
		struct reel_cursor apart = cursor; // So that `cursor` stays in registers.
		*counters = read_counters(&apart, event->attr.read_format);
		cursor = apart;
	}
	return cursor;
}

REEL_INLINE struct reel_words read_callchain(struct reel_cursor *cursor, uint64_t type)
{
	return read_words(cursor, type & PERF_SAMPLE_CALLCHAIN ? reel_cursor_u64(cursor) : 0);
}

REEL_INLINE struct reel_bytes read_raw(struct reel_cursor *cursor, uint64_t type)
{
	return reel_cursor_bytes(cursor, type & PERF_SAMPLE_RAW ? reel_cursor_u32(cursor) : 0);
}

struct reel_words reel_sample_callchain(const struct reel_record *record)
{
	struct reel_words counters;
	struct reel_cursor cursor = skip_to_callchain(record, &counters);
	return read_callchain(&cursor, record->event->attr.sample_type);
}

struct reel_bytes reel_sample_raw(const struct reel_record *record)
{
	struct reel_words counters;
	struct reel_cursor cursor = skip_to_callchain(record, &counters);
	read_callchain(&cursor, record->event->attr.sample_type);
	return read_raw(&cursor, record->event->attr.sample_type);
}

static struct reel_regs read_regs(struct reel_cursor *cursor, uint64_t mask)
{
	struct reel_regs regs = { .abi = reel_cursor_u64(cursor) };
	regs.values = read_words(cursor, regs.abi ? __builtin_popcountll(mask) : 0);
	return regs;
}

static void read_branches(struct reel_cursor *cursor, uint64_t branch_type, struct reel_sample *sample)
{
	uint64_t count = reel_cursor_u64(cursor);
	count = REEL_MIN(count, REEL_MAX_RECORD_SIZE);
	if (branch_type & REEL_BRANCH_HW_INDEX)
		sample->branch_hw_index = reel_cursor_u64(cursor);
	sample->branches = read_words(cursor, 3 * count);
	sample->branch_counters = read_words(cursor, branch_type & REEL_BRANCH_COUNTERS ? count : 0);
}

static struct reel_bytes read_user_stack(struct reel_cursor *cursor)
{
	struct reel_bytes stack = reel_cursor_bytes(cursor, reel_cursor_u64(cursor));
	uint64_t valid = stack.size ? reel_cursor_u64(cursor) : 0;
	stack.size = REEL_MIN(stack.size, valid);
	return stack;
}

static uint64_t read_if(struct reel_cursor *cursor, bool present)
{
	return present ? reel_cursor_u64(cursor) : 0;
}

/* All that follows the payload. */
static bool read_rest(struct reel_cursor cursor, const struct reel_attr *attr, struct reel_sample *sample)
{
	uint64_t type = attr->sample_type;
	if (type & PERF_SAMPLE_BRANCH_STACK)
		read_branches(&cursor, attr->branch_sample_type, sample);
	if (type & PERF_SAMPLE_REGS_USER)
		sample->user_regs = read_regs(&cursor, attr->sample_regs_user);
	if (type & PERF_SAMPLE_STACK_USER)
		sample->user_stack = read_user_stack(&cursor);
	sample->weight = read_if(&cursor, type & ANY_WEIGHT);
	sample->data_src = read_if(&cursor, type & PERF_SAMPLE_DATA_SRC);
	sample->transaction = read_if(&cursor, type & PERF_SAMPLE_TRANSACTION);
	if (type & PERF_SAMPLE_REGS_INTR)
		sample->intr_regs = read_regs(&cursor, attr->sample_regs_intr);
	sample->phys_addr = read_if(&cursor, type & PERF_SAMPLE_PHYS_ADDR);
	sample->cgroup = read_if(&cursor, type & PERF_SAMPLE_CGROUP);
	sample->data_page_size = read_if(&cursor, type & PERF_SAMPLE_DATA_PAGE_SIZE);
	sample->code_page_size = read_if(&cursor, type & PERF_SAMPLE_CODE_PAGE_SIZE);
	sample->aux = reel_cursor_bytes(&cursor, read_if(&cursor, type & PERF_SAMPLE_AUX));
	return !cursor.failed;
}

bool reel_sample_decode(const struct reel_record *record, struct reel_sample *sample)
{
	static const struct reel_sample
		empty; // Copying this is faster than the string instruction that zeroing becomes.
	const struct reel_layout *layout = &record->event->layout;
	uint64_t type = record->event->attr.sample_type;
	*sample = empty;
	if (record->size < layout->fixed_size)
		return false;
	sample->origin = reel_record_origin(record);
	sample->misc = reel_record_misc(record);
	sample->ip = reel_sample_ip(record);
	sample->addr = layout->addr ? reel_load64(record->data + layout->addr, layout->swap) : 0;
	sample->period = reel_sample_period(record);
	struct reel_cursor cursor = skip_to_callchain(record, &sample->read);
	sample->callchain = read_callchain(&cursor, type);
	sample->raw = read_raw(&cursor, type);
	bool has_more = type & ~(PERF_SAMPLE_IDENTIFIER | (PERF_SAMPLE_BRANCH_STACK - 1));
	return has_more ? read_rest(cursor, &record->event->attr, sample) : !cursor.failed;
}
