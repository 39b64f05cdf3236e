/* Starts a pass: adds the stage that counter values need, and picks the file's or the stream's way to run it. */
#include "format/counters.h"
#include "order/presort.h"
#include "order/rotation.h"
#include "order/scan.h"
#include "order/stream.h"

/* Turns totals into steps. That needs every sample, so this stage does the pass's sieving too. */
struct stepping {
	REEL_VEC(struct reel_counter_totals) totals; // By part.
	struct reel_sieve sieve;
	const struct reel_recording *recording; // Borrowed.
};

static void stepping_release(struct stepping *stepping)
{
	REEL_EACH(totals, &stepping->totals)
		reel_counter_totals_release(totals);
	reel_vec_release(&stepping->totals);
}

static struct reel_error *step_counters(void *context, struct reel_batch *batch)
{
	struct stepping *stepping = context;
	size_t kept = 0;
	REEL_EACH(record, &batch->records) {
		uint32_t part = reel_rotation_first(stepping->recording, record->event->input);
		// The bytes are the gatherer's own copy.
		REEL_TRY(reel_counters_to_steps(&stepping->totals.items[part], record, (uint8_t *)record->data));
		if (reel_sieve_keeps(&stepping->sieve, record))
			batch->records.items[kept++] = *record;
	}
	batch->records.count = kept;
	return NULL;
}

static bool can_be_early(const struct reel_pass *pass)
{
	for (size_t i = 0; i < REEL_MIN(pass->stage_count, REEL_MAX_STAGES); i++)
		if (pass->stages[i].is_serial)
			return false;
	return pass->order == REEL_ORDER_ANY && pass->samples_only && !pass->range.start &&
	       (!pass->range.end || pass->range.end == UINT64_MAX);
}

static struct reel_error *run_early(struct reel_run *run)
{
	REEL_LOCAL(reel_early_pass) early = { .run = run };
	REEL_TRY(reel_scan_with_pass(run->recording, &early));
	return reel_early_pass_finish(&early);
}

struct reel_error *reel_recording_run(struct reel_recording *recording, const struct reel_pass *pass)
{
	struct reel_range range = pass->range.end ? pass->range : REEL_ALL_TIME;
	bool is_early = recording->reads_once && !recording->is_scanned && can_be_early(pass);
	if (!is_early)
		REEL_TRY(reel_recording_scan(recording, REEL_ALL_TIME));
	const struct reel_recording_index *index = recording->index;
	if (pass->stage_count > REEL_MAX_STAGES || index->was_streamed ||
	    (range.start < index->range.start && !pass->reaches_back) || range.end > index->range.end)
		return reel_error_new(REEL_ERR_UNSUPPORTED,
				      "the recording was not opened for this pass, which is a fault in perfreel");

	struct reel_stage stages[REEL_MAX_STAGES + 1];
	REEL_LOCAL(stepping) stepping = { .sieve = { range, pass->kinds, pass->samples_only, pass->as_stored },
					  .recording = recording };
	REEL_LOCAL(reel_run) run = {
		.recording = recording,
		.stages = stages,
		.phase = pass->phase ? pass->phase : "reading",
		.gathering = { .recording = recording,
			       .sieve = stepping.sieve,
			       .by_time = pass->order == REEL_ORDER_TIME },
		.final_watermark = UINT64_MAX,
		.is_final = true,
	};
	if (!pass->as_stored && reel_recording_reads_counters(recording)) {
		REEL_TRY_ALLOC(reel_vec_resize(&stepping.totals, recording->parts.count));
		stages[run.stage_count++] = (struct reel_stage){ step_counters, &stepping, true };
		run.gathering.sieve.range.start = 0;
		run.gathering.sieve.kinds = NULL;
		run.gathering.by_time = pass->order != REEL_ORDER_FILE;
	}
	for (size_t i = 0; i < pass->stage_count; i++)
		stages[run.stage_count++] = pass->stages[i];
	if (is_early)
		return run_early(&run);
	return recording->is_streaming ? reel_run_stream(&run) : reel_run_stretches(&run);
}
