/* SAMPLE records. */
#pragma once

#include "format/record.h"

/** 64-bit words inside a record. */
struct reel_words {
	const uint8_t *data; // Borrowed; unaligned.
	size_t count;
	bool swap;
};

REEL_INLINE uint64_t reel_words_at(struct reel_words words, size_t index)
{
	return reel_load64(words.data + index * 8, words.swap);
}

struct reel_regs {
	uint64_t abi;		  // 0: none were taken.
	struct reel_words values; // One per set bit of the attr's mask.
};

/** Absent fields are 0, empty or REEL_NO_ID. Pointers last as long as the record's bytes. */
struct reel_sample {
	struct reel_origin origin; // Its time is the record's key, which includes any shift between clocks.
	uint16_t misc;
	uint64_t ip, addr;
	uint64_t period;	     // The attr's, where the sample has none.
	struct reel_words read;	     // The whole block; see format/counters.h.
	struct reel_words callchain; // Innermost first, with context markers.
	struct reel_bytes raw;	     // In the writer's byte order.
	uint64_t branch_hw_index;
	struct reel_words branches; // Three words each: from, to, flags.
	struct reel_words branch_counters;
	struct reel_regs user_regs, intr_regs;
	struct reel_bytes user_stack; // The valid part.
	uint64_t weight, data_src, transaction, phys_addr, cgroup, data_page_size, code_page_size;
	struct reel_bytes aux;
};

/** False if a field runs past the record. A scan has set such records aside, so only a changing file has them. */
bool reel_sample_decode(const struct reel_record *record, struct reel_sample *sample);
/** Appends a sample in `event`'s layout. An id of 0 becomes the event's first. False if it is too large. */
bool reel_sample_encode(const struct reel_event *event, const struct reel_sample *sample, struct reel_buffer *out);

/* Single fields, for hot paths. The record must be a sample. */

REEL_INLINE uint32_t reel_sample_field32(const struct reel_record *record, unsigned offset, unsigned half)
{
	return offset ? reel_load32(record->data + offset + half, record->event->layout.swap) : REEL_NO_ID;
}

REEL_INLINE uint32_t reel_sample_pid(const struct reel_record *record)
{
	return reel_sample_field32(record, record->event->layout.tid, 0);
}

REEL_INLINE uint32_t reel_sample_tid(const struct reel_record *record)
{
	return reel_sample_field32(record, record->event->layout.tid, 4);
}

REEL_INLINE uint32_t reel_sample_cpu(const struct reel_record *record)
{
	return reel_sample_field32(record, record->event->layout.cpu, 0);
}

REEL_INLINE uint64_t reel_sample_ip(const struct reel_record *record)
{
	const struct reel_layout *layout = &record->event->layout;
	return layout->ip ? reel_load64(record->data + layout->ip, layout->swap) : 0;
}

REEL_INLINE uint64_t reel_sample_period(const struct reel_record *record)
{
	const struct reel_layout *layout = &record->event->layout;
	return layout->period ? reel_load64(record->data + layout->period, layout->swap) :
				record->event->attr.sample_period;
}

/** Empty where the sample has none. */
struct reel_words reel_sample_callchain(const struct reel_record *record);
struct reel_bytes reel_sample_raw(const struct reel_record *record);
