/*
 * For the slicer: what a reader of the current file believes about tasks, and the records that correct it.
 *
 * Every task record that is written also goes to a mirror. Before a record that names a task, the mirror is compared
 * with the truth, and the difference is restated. So it does not matter why the file lacks something: the record may
 * lie before the slice, have been filtered out, or belong to another input.
 */
#pragma once

#include "slice/slice_visit.h"

/** Also the first call, on a zeroed struct with its first two members set. */
struct reel_error *reel_shown_start_file(struct reel_shown *shown);
/** Appends to `restated` what the file must say before this record, and from then on takes both as written. */
struct reel_error *reel_shown_prepare(struct reel_shown *shown, const struct reel_record *record);
/** The same for a thread that no record names. */
struct reel_error *reel_shown_describe(struct reel_shown *shown, const struct reel_slice_thread *thread);
/** Follows each task record, once it has been written or passed over. */
struct reel_error *reel_shown_advance(struct reel_shown *shown, const struct reel_record *record, bool was_written);
/** Whether a task record should be passed over, and left for restating. */
bool reel_shown_defers(const struct reel_shown *shown, const struct reel_record *record);
void reel_shown_release(struct reel_shown *shown);

/** Whether a record of this thread is sure to need no preparing, provided that it is not late. */
REEL_INLINE bool reel_shown_knows(const struct reel_shown *shown, const struct reel_record *record, uint32_t pid,
				  uint32_t tid)
{
	const struct reel_checked_thread *checked = &shown->cache[tid % REEL_SHOWN_CACHE];
	return checked->tid == tid && checked->pid == pid && checked->epoch == shown->epoch &&
	       checked->input == record->event->input && record->key.time < checked->until &&
	       (checked->with_maps || record->type != REEL_RECORD_SAMPLE);
}
