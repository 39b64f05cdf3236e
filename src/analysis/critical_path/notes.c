#include "analysis/critical_path/notes.h"

/** No more of one wait's notes are searched. */
enum { MOST_NOTES = 256 };

const struct reel_wait_sighting *reel_wait_note(const struct reel_thread_history *thread,
						const struct reel_interval *wait, uint64_t time)
{
	size_t first = reel_count_before(&thread->sightings, time, wait->start);
	size_t end = reel_count_before(&thread->sightings, time, wait->end + wait->is_open);
	size_t split = reel_count_before(&thread->sightings, time, time);
	// Not every note repeats the search for what is waited on. Only a lock's owner changes meanwhile.
	const struct reel_wait_sighting *found = NULL;
	for (size_t n = 0, before = reel_sub_saturating(REEL_MIN(split, end), first); first + n < end && n < MOST_NOTES;
	     n++) {
		const struct reel_wait_sighting *note =
			&thread->sightings.items[n < before ? first + before - 1 - n : first + n];
		if (note->is_note && (note->object || note->kind == REEL_WAIT_LOCK))
			return note;
		found = found || !note->is_note ? found : note;
	}
	return found;
}

bool reel_note_names(const struct reel_history *history, const struct reel_wait_sighting *note, uint32_t thread)
{
	const struct reel_thread_history *known = history->threads.items[thread];
	return note->owner_tid != REEL_NO_ID ? note->owner_tid == known->tid :
					       note->owner_pid != REEL_NO_ID && note->owner_pid == known->pid;
}
