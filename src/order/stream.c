#include "order/stream.h"

#include "order/presort.h"
#include "order/scan.h"
#include "store/feed.h"

/* A fast pipe comes in instalments that keep all threads busy; a slow one, after this many milliseconds. */
#define INSTALMENT REEL_MIB(32)
#define PATIENCE 20

/* Forgets the stretches, and the bytes, that hold nothing newer than `time`. */
static void discard_delivered(struct reel_recording *recording, uint64_t time)
{
	struct reel_recording_index *index = recording->index;
	const struct reel_part *part = &recording->parts.items[0];
	size_t kept = 0;
	REEL_EACH(stretch, &index->stretches)
		if (stretch->last_time > time)
			index->stretches.items[kept++] = *stretch;
	index->stretches.count = kept;
	reel_spill_discard(part->input->source->spill,
			   kept ? index->stretches.items[0].position : part->index->scanned_until);
	reel_spill_free(REEL_TAKE(index->sorted));
}

struct reel_error *reel_run_stream(struct reel_run *run)
{
	struct reel_recording *recording = run->recording;
	struct reel_part *part = &recording->parts.items[0];
	struct reel_gathering *gathering = &run->gathering;
	const uint64_t wanted_end = gathering->sieve.range.end;
	recording->index->was_streamed = true;
	for (;;) {
		REEL_TRY(reel_scan_arrivals(recording));
		run->is_final = !part->input->source->feed;
		// File order needs no waiting, though a sample can then come before the task record that names it.
		uint64_t time = run->is_final || !gathering->by_time ? UINT64_MAX : part->index->promised_time;
		if (time > gathering->delivered.time || !gathering->by_time || run->is_final) {
			run->final_watermark = time;
			gathering->sieve.range.end = REEL_MIN(wanted_end, reel_add_saturating(time, 1));
			REEL_TRY(reel_part_apply_changes(part, time));
			REEL_TRY(reel_run_stretches(run));
			discard_delivered(recording, time);
			if (gathering->by_time)
				gathering->delivered = (struct reel_delivered){ part->index->scanned_until, time };
		}
		if (run->is_final)
			break;
		if (!gathering->delivered.time && gathering->by_time)
			REEL_TRY(reel_progress(recording->observer, "receiving", part->input->stored_size, 0));
		REEL_TRY(reel_feed_advance(part->input, INSTALMENT, PATIENCE));
	}
	recording->is_scanned = true;
	return NULL;
}
