#include "spans/span_source.h"

enum { WORD = sizeof(uint64_t), MIN_CAPACITY = 128 };

bool reel_span_source_set(struct reel_span_source *source, const struct reel_record *sample, bool whole)
{
	source->ip = reel_sample_ip(sample);
	source->misc = reel_record_misc(sample) & REEL_MISC_CPUMODE;
	source->is_stale = source->is_kept = false;
	if (!whole && !reel_event_has_stacks(sample->event))
		return true;
	if (sample->size > source->capacity) {
		uint32_t capacity = REEL_MAX(sample->size, MIN_CAPACITY);
		uint8_t *bytes = realloc(source->bytes, capacity);
		if (!bytes)
			return false;
		source->bytes = bytes;
		source->capacity = capacity;
	}
	source->record = *sample;
	source->record.data = memcpy(source->bytes, sample->data, sample->size);
	source->is_kept = true;
	return true;
}

bool reel_span_source_copy(struct reel_span_source *source, const struct reel_span_source *from)
{
	reel_span_source_clear(source);
	if (from->is_kept && !reel_span_source_set(source, &from->record, true))
		return false;
	source->ip = from->ip;
	source->misc = from->misc;
	source->is_stale = from->is_stale;
	return true;
}

bool reel_span_source_touches(const struct reel_span_source *source, uint64_t start, uint64_t last)
{
	if (source->is_stale)
		return false;
	if (source->misc == PERF_RECORD_MISC_USER && source->ip >= start && source->ip <= last)
		return true;
	if (!source->is_kept)
		return false;
	// The frames in a stack dump are not known until it is unwound, so only an exec is taken to touch them.
	if (!start && last == UINT64_MAX && source->record.event->attr.sample_type & PERF_SAMPLE_STACK_USER)
		return true;
	struct reel_words chain = reel_sample_callchain(&source->record);
	bool in_user = false;
	for (size_t i = 0; i < chain.count; i++) {
		uint64_t ip = reel_words_at(chain, i);
		if (ip >= REEL_CONTEXT_FIRST)
			in_user = ip == (uint64_t)PERF_CONTEXT_USER;
		else if (in_user && ip >= start && ip <= last)
			return true;
	}
	return false;
}

void reel_span_source_release(struct reel_span_source *source)
{
	free(source->bytes);
	*source = (struct reel_span_source){ 0 };
}

/** The parts of a sample whose size varies. */
struct stack {
	struct reel_words chain;
	struct reel_regs regs;
	struct reel_bytes dump;
};

static struct stack stack_of(const struct reel_span_sample *sample)
{
	const struct reel_span_source *source = sample->stack;
	const struct reel_attr *attr = &sample->event->attr;
	struct stack stack = { 0 };
	if (!source || !source->is_kept || source->record.event->layout.swap != sample->event->layout.swap)
		return stack;
	if (attr->sample_type & PERF_SAMPLE_CALLCHAIN)
		stack.chain = reel_sample_callchain(&source->record);
	for (size_t i = 0; source->is_stale && i < stack.chain.count; i++)
		if (reel_words_at(stack.chain, i) == (uint64_t)PERF_CONTEXT_USER)
			stack.chain.count = i;
	struct reel_sample decoded;
	if (attr->sample_type & PERF_SAMPLE_STACK_USER && !source->is_stale &&
	    source->record.event->attr.sample_regs_user == attr->sample_regs_user &&
	    reel_sample_decode(&source->record, &decoded)) {
		stack.regs = decoded.user_regs;
		stack.dump = decoded.user_stack;
	}
	return stack;
}

/** Gives the record's size. A source can be as large as a record may be, so its stack may have to give way. */
static size_t fit(const struct reel_event *event, size_t payload_size, struct stack *stack)
{
	uint64_t fields = event->attr.sample_type;
	size_t size = event->layout.fixed_size + sizeof(uint32_t) + payload_size;
	size += fields & PERF_SAMPLE_CALLCHAIN ? WORD : 0;
	size += fields & PERF_SAMPLE_STACK_USER ? (2 + stack->regs.values.count) * WORD : 0;
	size_t free_words = (REEL_MAX_RECORD_SIZE - size) / WORD - 1;
	stack->chain.count = REEL_MIN(stack->chain.count, free_words);
	size_t dump_words = REEL_MIN(stack->dump.size / WORD, free_words - stack->chain.count);
	stack->dump.size = dump_words * WORD;
	return size + (stack->chain.count + dump_words + (dump_words > 0)) * WORD;
}

static uint8_t *put_word(uint8_t *at, uint64_t word, bool swap)
{
	reel_store64(at, word, swap);
	return at + WORD;
}

static uint8_t *put_bytes(uint8_t *at, const void *data, size_t size)
{
	return size ? mempcpy(at, data, size) : at;
}

static uint8_t *put_fixed(uint8_t *data, const struct reel_span_sample *sample, size_t size)
{
	const struct reel_layout *layout = &sample->event->layout;
	const struct reel_span_source *source = sample->stack;
	bool swap = layout->swap;
	bool has_ip = source && source->ip && !(source->is_stale && source->misc == PERF_RECORD_MISC_USER);
	uint64_t id = sample->event->ids.count ? sample->event->ids.items[0] : 0;

	reel_store32(data, REEL_RECORD_SAMPLE, swap);
	reel_store16(data + 4, has_ip ? source->misc : PERF_RECORD_MISC_USER, swap);
	reel_store16(data + 6, (uint16_t)size, swap);
	reel_store64(data + layout->id, id, swap);
	reel_store64(data + layout->ip, has_ip ? source->ip : 0, swap);
	reel_store32(data + layout->tid, sample->pid, swap);
	reel_store32(data + layout->tid + 4, sample->tid, swap);
	reel_store64(data + layout->time, sample->key.time, swap);
	reel_store64(data + layout->period, sample->period, swap);
	if (layout->cpu) {
		reel_store32(data + layout->cpu, sample->cpu, swap);
		reel_store32(data + layout->cpu + 4, 0, swap);
	}
	if (layout->addr)
		reel_store64(data + layout->addr, 0, swap);
	if (layout->stream_id)
		reel_store64(data + layout->stream_id, id, swap);
	return data + layout->fixed_size;
}

bool reel_span_can_build(const struct reel_event *event)
{
	struct reel_attr ours = reel_span_attr(REEL_ROLE_SPAN, REEL_SPAN_GENERAL, &event->attr, &event->attr, 0);
	return ours.sample_type == event->attr.sample_type;
}

bool reel_span_sample_build(const struct reel_span_sample *sample, const struct reel_span *span,
			    struct reel_arena *arena, size_t lead, struct reel_record *record)
{
	const struct reel_event *event = sample->event;
	bool swap = event->layout.swap;
	size_t payload_size = reel_span_payload_size(span);
	struct stack stack = stack_of(sample);
	size_t size = fit(event, payload_size, &stack);
	uint8_t *data = reel_arena_alloc(arena, lead + size);
	if (!data)
		return false;
	data += lead;

	uint8_t *at = put_fixed(data, sample, size);
	if (event->attr.sample_type & PERF_SAMPLE_CALLCHAIN)
		at = put_bytes(put_word(at, stack.chain.count, swap), stack.chain.data, stack.chain.count * WORD);
	reel_store32(at, (uint32_t)payload_size, swap);
	at += sizeof(uint32_t);
	at += reel_span_encode(span, at);
	if (event->attr.sample_type & PERF_SAMPLE_STACK_USER) {
		at = put_bytes(put_word(at, stack.regs.abi, swap), stack.regs.values.data,
			       stack.regs.values.count * WORD);
		at = put_bytes(put_word(at, stack.dump.size, swap), stack.dump.data, stack.dump.size);
		if (stack.dump.size)
			put_word(at, stack.dump.size, swap);
	}
	*record = (struct reel_record){ data, event, sample->key, (uint32_t)size, REEL_RECORD_SAMPLE };
	return true;
}
