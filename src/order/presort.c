#include "order/presort.h"

#define PIECE_SIZE REEL_MIB(32)
#define STRETCH_SIZE REEL_KIB(16)

struct presort {
	struct reel_spill *spill;	  // Borrowed.
	struct reel_stretches *stretches; // Borrowed.
	struct reel_buffer bytes;
};

static struct reel_error *sort_piece(void *context, struct reel_batch *batch)
{
	(void)context;
	return reel_batch_sort(batch);
}

static struct reel_error *spill_piece(void *context, struct reel_batch *batch)
{
	struct presort *presort = context;
	struct reel_buffer *bytes = &presort->bytes;
	for (size_t i = 0; i < batch->records.count;) {
		struct reel_stretch stretch = { .position = reel_spill_size(presort->spill),
						.first_time = batch->records.items[i].key.time };
		for (bytes->size = 0; i < batch->records.count && bytes->size < STRETCH_SIZE; i++) {
			const struct reel_record *record = &batch->records.items[i];
			reel_batch_prefetch(batch, i);
			reel_buffer_add(bytes, &record->key, sizeof record->key);
			reel_buffer_add(bytes, record->data, record->size);
			stretch.last_time = record->key.time;
		}
		stretch.size = bytes->size;
		REEL_TRY_ALLOC(!bytes->failed && reel_vec_push(presort->stretches, stretch));
		REEL_TRY(reel_spill_append(presort->spill, bytes->data, bytes->size));
	}
	return NULL;
}

/* Sets `sorted` and `in_sorted` in the recording's index. */
static struct reel_error *sort_into_spill(struct reel_recording *recording)
{
	struct reel_recording_index *index = recording->index;
	REEL_AUTO(reel_spill) spill = reel_spill_new();
	REEL_TRY_ALLOC(spill);
	struct presort presort = { .spill = spill, .stretches = &index->in_sorted };
	const struct reel_stage stages[] = { { sort_piece, NULL, false }, { spill_piece, &presort, true } };
	REEL_LOCAL(reel_agenda) agenda = { 0 };
	REEL_LOCAL(reel_run) run = {
		.recording = recording,
		.stages = stages,
		.stage_count = REEL_COUNT(stages),
		.phase = "sorting",
		.gathering = { .recording = recording, .sieve = { .range = REEL_ALL_TIME, .as_stored = true } },
	};
	index->in_sorted.count = 0;
	REEL_TRY(reel_agenda_in_file_order(&agenda, &index->stretches, REEL_ALL_TIME, PIECE_SIZE));
	struct reel_error *error = reel_run_agenda(&run, &agenda);
	reel_buffer_release(&presort.bytes);
	if (!error)
		index->sorted = REEL_TAKE(spill);
	return error;
}

struct reel_error *reel_run_stretches(struct reel_run *run)
{
	struct reel_recording_index *index = run->recording->index;
	struct reel_range range = run->gathering.sieve.range;
	REEL_LOCAL(reel_agenda) agenda = { 0 };
	run->gathering.sorted = NULL;
	if (!run->gathering.by_time)
		REEL_TRY(reel_agenda_in_file_order(&agenda, &index->stretches, range, REEL_UNSORTED_BUCKET));
	else if (!index->sorted)
		REEL_TRY(reel_agenda_in_time_order(&agenda, &index->stretches, range, true));
	if (!agenda.buckets.count) {
		if (!index->sorted)
			REEL_TRY(sort_into_spill(run->recording));
		run->gathering.sorted = index->sorted;
		REEL_TRY(reel_agenda_in_time_order(&agenda, &index->in_sorted, range, false));
	}
	return reel_run_agenda(run, &agenda);
}
