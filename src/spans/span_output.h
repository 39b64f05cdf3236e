/*
 * The records that leave the span stage. A span is written at its end, unless the maps under its stack change first.
 * Then it reserves a place before the change, and what follows is held back until the span ends and fills it.
 */
#pragma once

#include "order/batch.h"
#include "spans/span_state.h"

/** A record that is held back, or the place for a span. */
struct reel_held {
	struct reel_held *next;	     // Owned.
	struct reel_open_span *span; // Borrowed; what this place waits for, or NULL.
	bool is_required;	     // The stack would be misnamed later. Otherwise its thread has merely exited.
	struct reel_record record;   // Its bytes are owned; NULL while there are none.
};

struct reel_span_output {
	struct reel_batch *batch;     // Borrowed; its arena takes the new records,
	struct reel_records *records; // and this the list.
	struct reel_range range;      // Spans are cut to it.
	size_t hold_limit, held_bytes;
	struct reel_held *first_held, *last_held;
};

/** The part of a span from its `from` up to `until`. */
struct reel_span_piece {
	struct reel_key stamp;
	uint64_t until;
	bool is_open;
	const struct reel_record *end; // The sample that ended it, or NULL.
};

struct reel_span reel_span_describe(const struct reel_open_span *span, uint64_t until, bool is_open);
/** Writes the piece and its companion: in the span's place if it has one, and otherwise next. */
struct reel_error *reel_span_output_write(struct reel_open_span *span, const struct reel_span_piece *piece);
/** Call it before the present record is passed on. */
struct reel_error *reel_span_output_reserve(struct reel_open_span *span, bool is_required);
/** Passes on what no longer waits, and stops waiting where too much is held. */
struct reel_error *reel_span_output_drain(struct reel_span_output *output);
struct reel_error *reel_span_output_hold(struct reel_span_output *output, const struct reel_record *record);
/** Drops what is held. No span may have a place. */
void reel_span_output_release(struct reel_span_output *output);

static inline struct reel_error *reel_span_output_pass(struct reel_span_output *output,
						       const struct reel_record *record)
{
	if (REEL_UNLIKELY(output->first_held))
		return reel_span_output_hold(output, record);
	REEL_TRY_ALLOC(reel_vec_push(output->records, *record));
	return NULL;
}
