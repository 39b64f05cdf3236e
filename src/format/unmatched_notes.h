/* The events that a recorder could not pair into spans, as samples of perfreel:unmatched. docs/format.md has the bytes.
 */
#pragma once

#include "format/facts.h"

#define REEL_UNMATCHED_EVENT "perfreel:unmatched"

/** Since the note before it. Spans that were written with an open side are not among them. */
struct reel_unmatched_note {
	const char *name; // Borrowed and untrusted; the span's.
	uint64_t starts, ends;
};

bool reel_event_is_unmatched_note(const struct reel_event *event);
/** Appends a whole SAMPLE record. False if memory ran out. */
bool reel_unmatched_note_encode(const struct reel_event *event, const struct reel_unmatched_note *note, uint64_t time,
				struct reel_buffer *out);
/** False for any other record, and for a damaged payload. The name points into the record. */
bool reel_unmatched_note_decode(const struct reel_record *record, struct reel_unmatched_note *note);
/** One escaped line, without a newline. */
void reel_unmatched_note_print(const struct reel_unmatched_note *note, struct reel_buffer *out);
