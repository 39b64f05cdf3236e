/* The scheduler model over a recording: one for each input, as nothing says that one starts where another ends. */
#pragma once

#include "order/recording.h"
#include "sched/model.h"

struct reel_sched_input {
	struct reel_sched sched;
	struct reel_sched_source source;
	const struct reel_meta *meta; // Borrowed.
	bool is_streaming;	      // Its losses are not known ahead.
};

/** A vector as in base/vec.h, by input. Zero it first. */
struct reel_sched_inputs {
	struct reel_sched_input *items; // Owned.
	size_t count, capacity;
};

/** The recording must be scanned whole, or streaming. If a scanned one has lost events, a pass finds out when. */
struct reel_error *reel_sched_inputs_open(struct reel_sched_inputs *inputs, struct reel_recording *recording,
					  const struct reel_sched_options *options);
/** Sets those of a pass's `kinds` that the models read. */
void reel_sched_inputs_want(const struct reel_sched_inputs *inputs, bool *kinds);
void reel_sched_inputs_release(struct reel_sched_inputs *inputs);

enum { REEL_SCHED_FORESIGHT = 32 };

/** Fetches into the cache the threads that the next REEL_SCHED_FORESIGHT records of a batch concern. */
void reel_sched_inputs_prefetch_threads(const struct reel_sched_inputs *inputs, const struct reel_batch *batch,
					size_t first);

/** Call this for each index, in a loop that shows a batch to the inputs. */
static inline void reel_sched_inputs_prefetch(const struct reel_sched_inputs *inputs, const struct reel_batch *batch,
					      size_t index)
{
	reel_batch_prefetch_payload(batch, index + (size_t)2 * REEL_SCHED_FORESIGHT);
	if (index % REEL_SCHED_FORESIGHT == 0)
		reel_sched_inputs_prefetch_threads(inputs, batch, index);
}

/** Takes all records, in time order. */
static inline struct reel_error *reel_sched_inputs_see(struct reel_sched_inputs *inputs,
						       const struct reel_record *record)
{
	struct reel_sched_input *input = &inputs->items[record->event->input];
	if (REEL_UNLIKELY(input->is_streaming && reel_record_tells_of_loss(record))) {
		struct reel_sched_loss loss = { reel_sub_saturating(input->sched.now.time, 1), record->key.time,
						REEL_NO_ID };
		REEL_TRY_ALLOC(reel_vec_push(&input->sched.losses.stretches, loss));
		input->sched.next_alarm = 0;
	}
	return reel_sched_see(&input->sched, &input->source, record);
}
