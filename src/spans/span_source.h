/* What a span keeps of the sample that it starts from, and the sample that it makes of that. */
#pragma once

#include "base/arena.h"
#include "format/span_payload.h"

/** A zeroed source is empty. */
struct reel_span_source {
	uint64_t ip;
	uint16_t misc;
	bool is_kept;  // `record` is a copy of the sample.
	bool is_stale; // The maps under its user frames have changed, so those would be misnamed.
	uint32_t capacity;
	uint8_t *bytes; // Owned.
	struct reel_record record;
};

static inline bool reel_event_has_stacks(const struct reel_event *event)
{
	return event->attr.sample_type & (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER);
}

static inline void reel_span_source_clear(struct reel_span_source *source)
{
	source->ip = 0;
	source->misc = 0;
	source->is_kept = source->is_stale = false;
}

/** Both give false when memory runs out. The sample is copied if it has a stack, or with `whole`. */
bool reel_span_source_set(struct reel_span_source *source, const struct reel_record *sample, bool whole);
bool reel_span_source_copy(struct reel_span_source *source, const struct reel_span_source *from);
/** Whether a user frame may lie in the addresses from `start` to `last`. */
bool reel_span_source_touches(const struct reel_span_source *source, uint64_t start, uint64_t last);
void reel_span_source_release(struct reel_span_source *source);

struct reel_span_sample {
	const struct reel_event *event;	      // With an attr from reel_span_attr.
	const struct reel_span_source *stack; // Or NULL.
	struct reel_key key;
	uint32_t pid, tid, cpu;
	uint64_t period;
};

/** Whether a stored event, whose attr comes from a file, is laid out as ours are. */
bool reel_span_can_build(const struct reel_event *event);
/** Builds the record in `arena`, with `lead` bytes before it for the caller. False when memory runs out. */
bool reel_span_sample_build(const struct reel_span_sample *sample, const struct reel_span *span,
			    struct reel_arena *arena, size_t lead, struct reel_record *record);
