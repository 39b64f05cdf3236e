/* Notes that are kept so that a file which begins during a long wait can say what that wait is. */
#pragma once

#include "base/vec.h"
#include "format/wait_notes.h"

/** A copy of a note's record. Free it with free(). */
struct reel_kept_note {
	struct reel_kept_note *next; // Owned; in the list of ended waits.
	uint64_t until;		     // When its wait ended.
	struct reel_record record;
	uint8_t bytes[];
};

/** The notes of long waits that have ended, oldest first. A zeroed list is empty. */
struct reel_ended_notes {
	struct reel_kept_note *first, *last;
	size_t bytes;
};

/** NULL when memory runs out. */
struct reel_kept_note *reel_kept_note_new(const struct reel_record *record);
/** Appends the note again, as of `time`. */
void reel_kept_note_restate(const struct reel_kept_note *kept, uint64_t time, struct reel_buffer *out);

/** Takes the note over. */
void reel_ended_notes_add(struct reel_ended_notes *notes, struct reel_kept_note *note, uint64_t until);
/** Forgets those that ended before `time`, and the oldest beyond a limit of memory. UINT64_MAX forgets all. */
void reel_ended_notes_trim(struct reel_ended_notes *notes, uint64_t time);
