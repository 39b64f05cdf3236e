/* The unit in which records move from a source through stages to a sink. A zeroed batch is empty. */
#pragma once

#include "base/arena.h"
#include "format/record.h"

struct reel_records {
	struct reel_record *items; // Owned; a vector as in base/vec.h.
	size_t count, capacity;
};

struct reel_batch {
	struct reel_records records; // A stage may remove, add and replace records, as long as it keeps their order.
	struct reel_records spare;   // Scratch for sorting, and for a stage that builds a new list and swaps it in.
	REEL_VEC(uint64_t) words;    // Scratch for sorting.
	struct reel_arena arena;     // For the bytes of records that stages add. Reset with the batch.
	uint64_t watermark;	     // In time order: no later batch has an earlier record, unless that one is late.
	unsigned thread;	     // Which thread carries it; for per-thread state.
	bool is_last;		     // Every run ends with such a batch, which may be empty.
};

/** Appends the record, with a copy of its bytes in the batch's arena. */
struct reel_error *reel_batch_add_copy(struct reel_batch *batch, struct reel_record record);
/** Empties the batch, and keeps its memory. */
void reel_batch_reset(struct reel_batch *batch);
/** Sorts by time. Equal times keep their order. The records and the spare may swap their arrays. */
struct reel_error *reel_batch_sort(struct reel_batch *batch);
void reel_batch_release(struct reel_batch *batch);

/** In a sorted batch the records' bytes lie scattered: call this for each index, in a loop that reads them. */
REEL_INLINE void reel_batch_prefetch(const struct reel_batch *batch, size_t index)
{
	enum { AHEAD = 64 };
	if (index + AHEAD < batch->records.count) {
		__builtin_prefetch(batch->records.items[index + AHEAD].data);
		__builtin_prefetch(batch->records.items[index + AHEAD].data + 63);
	}
}

/** For a loop that reads tracepoints' fields: all of the record at `index`, which may be past the end. */
REEL_INLINE void reel_batch_prefetch_payload(const struct reel_batch *batch, size_t index)
{
	if (index >= batch->records.count)
		return;
	const struct reel_record *record = &batch->records.items[index];
	__builtin_prefetch(record->data);
	__builtin_prefetch(record->data + record->size / 2);
	__builtin_prefetch(record->data + record->size - 1);
}

/** One step of the way. A batch stays on one thread through all stages, and its bytes last until the final one. */
struct reel_stage {
	struct reel_error *(*run)(void *context, struct reel_batch *batch);
	void *context;
	bool is_serial; // It gets one batch at a time, in order. Otherwise, batches come on all threads at once.
};
