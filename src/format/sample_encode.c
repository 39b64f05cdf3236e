/* reel_sample_encode. What the event has and the sample lacks is written as zeros. */
#include "format/sample.h"

static void put_if(struct reel_buffer *out, bool present, uint64_t value)
{
	if (present)
		reel_buffer_u64(out, value);
}

static void put_pair_if(struct reel_buffer *out, bool present, uint32_t first, uint32_t second)
{
	if (present) {
		reel_buffer_u32(out, first);
		reel_buffer_u32(out, second);
	}
}

/* Exactly `count` words. */
static void put_words(struct reel_buffer *out, struct reel_words words, size_t count)
{
	size_t given = REEL_MIN(words.count, count);
	if (words.swap == out->swap)
		reel_buffer_add(out, words.data, given * 8);
	else
		for (size_t i = 0; i < given; i++)
			reel_buffer_u64(out, reel_words_at(words, i));
	if (given < count)
		reel_buffer_fill(out, 0, (count - given) * 8);
}

static void put_padded(struct reel_buffer *out, struct reel_bytes bytes, size_t size)
{
	reel_buffer_add(out, bytes.data, bytes.size);
	reel_buffer_fill(out, 0, size - bytes.size);
}

static void put_counters(struct reel_buffer *out, uint64_t format, struct reel_words given)
{
	// An empty group is its count and times; a single counter has one word for each bit, and its value.
	uint64_t times = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	uint64_t bits = format & (format & PERF_FORMAT_GROUP ? times : times | PERF_FORMAT_ID | REEL_READ_FORMAT_LOST);
	put_words(out, given, given.count ? given.count : 1U + __builtin_popcountll(bits));
}

static void put_branches(struct reel_buffer *out, uint64_t branch_type, const struct reel_sample *sample)
{
	size_t count = sample->branches.count / 3;
	reel_buffer_u64(out, count);
	put_if(out, branch_type & REEL_BRANCH_HW_INDEX, sample->branch_hw_index);
	put_words(out, sample->branches, 3 * count);
	put_words(out, sample->branch_counters, branch_type & REEL_BRANCH_COUNTERS ? count : 0);
}

static void put_regs(struct reel_buffer *out, uint64_t mask, const struct reel_regs *regs)
{
	reel_buffer_u64(out, regs->abi);
	put_words(out, regs->values, regs->abi ? __builtin_popcountll(mask) : 0);
}

static void put_sized(struct reel_buffer *out, struct reel_bytes bytes)
{
	reel_buffer_u64(out, reel_align8(bytes.size));
	put_padded(out, bytes, reel_align8(bytes.size));
}

static void put_fixed(struct reel_buffer *out, const struct reel_event *event, const struct reel_sample *sample)
{
	const struct reel_origin *origin = &sample->origin;
	uint64_t type = event->attr.sample_type;
	uint64_t id = origin->id || !event->ids.count ? origin->id : event->ids.items[0];
	put_if(out, type & PERF_SAMPLE_IDENTIFIER, id);
	put_if(out, type & PERF_SAMPLE_IP, sample->ip);
	put_pair_if(out, type & PERF_SAMPLE_TID, origin->pid, origin->tid);
	put_if(out, type & PERF_SAMPLE_TIME, origin->time);
	put_if(out, type & PERF_SAMPLE_ADDR, sample->addr);
	put_if(out, type & PERF_SAMPLE_ID, id);
	put_if(out, type & PERF_SAMPLE_STREAM_ID, origin->stream_id);
	put_pair_if(out, type & PERF_SAMPLE_CPU, origin->cpu, 0);
	put_if(out, type & PERF_SAMPLE_PERIOD, sample->period);
}

bool reel_sample_encode(const struct reel_event *event, const struct reel_sample *sample, struct reel_buffer *out)
{
	const struct reel_attr *attr = &event->attr;
	uint64_t type = attr->sample_type;
	size_t begin = reel_record_begin(out, REEL_RECORD_SAMPLE, sample->misc);
	put_fixed(out, event, sample);
	if (type & PERF_SAMPLE_READ)
		put_counters(out, attr->read_format, sample->read);
	if (type & PERF_SAMPLE_CALLCHAIN) {
		reel_buffer_u64(out, sample->callchain.count);
		put_words(out, sample->callchain, sample->callchain.count);
	}
	if (type & PERF_SAMPLE_RAW) {
		size_t size = reel_align8(sample->raw.size + 4) - 4;
		reel_buffer_u32(out, size);
		put_padded(out, sample->raw, size);
	}
	if (type & PERF_SAMPLE_BRANCH_STACK)
		put_branches(out, attr->branch_sample_type, sample);
	if (type & PERF_SAMPLE_REGS_USER)
		put_regs(out, attr->sample_regs_user, &sample->user_regs);
	if (type & PERF_SAMPLE_STACK_USER) {
		put_sized(out, sample->user_stack);
		put_if(out, sample->user_stack.size, sample->user_stack.size);
	}
	put_if(out, type & (PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT), sample->weight);
	put_if(out, type & PERF_SAMPLE_DATA_SRC, sample->data_src);
	put_if(out, type & PERF_SAMPLE_TRANSACTION, sample->transaction);
	if (type & PERF_SAMPLE_REGS_INTR)
		put_regs(out, attr->sample_regs_intr, &sample->intr_regs);
	put_if(out, type & PERF_SAMPLE_PHYS_ADDR, sample->phys_addr);
	put_if(out, type & PERF_SAMPLE_CGROUP, sample->cgroup);
	put_if(out, type & PERF_SAMPLE_DATA_PAGE_SIZE, sample->data_page_size);
	put_if(out, type & PERF_SAMPLE_CODE_PAGE_SIZE, sample->code_page_size);
	if (type & PERF_SAMPLE_AUX)
		put_sized(out, sample->aux);
	return reel_record_end(out, begin, NULL, NULL);
}
