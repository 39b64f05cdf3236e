#include "order/pass.h"

#include "format/counters.h"
#include "order/presort.h"
#include "order/rotation.h"
#include "order/stream.h"
#include "os/parallel.h"

/* With its list of records, a bucket of this size stays in a core's own cache. */
#define UNSORTED_BUCKET REEL_KIB(128)
/* Threads beyond two are used while their buckets fit in this much together. */
#define BUCKET_MEMORY REEL_MIB(160)

void reel_run_release(struct reel_run *run)
{
	REEL_EACH(gatherer, &run->gatherers) {
		run->recording->late_records += gatherer->late_records;
		reel_gatherer_release(gatherer);
	}
	reel_vec_release(&run->gatherers);
}

static struct reel_error *run_bucket(void *context, const struct reel_job *job)
{
	struct reel_run *run = context;
	const struct reel_agenda *agenda = run->gathering.agenda;
	struct reel_gatherer *gatherer = &run->gatherers.items[job->thread];
	struct reel_batch *batch = &gatherer->batch;
	size_t count = agenda->buckets.count - 1;
	REEL_TRY(reel_gather(&run->gathering, job->number, gatherer));
	if (run->gathering.by_time)
		REEL_TRY(reel_batch_sort(batch));
	batch->thread = job->thread;
	batch->is_last = run->is_final && job->number + 1 == count;
	batch->watermark = REEL_MIN(agenda->buckets.items[job->number + 1].start.time, run->final_watermark);
	for (unsigned i = 0; i < run->stage_count; i++) {
		const struct reel_stage *stage = &run->stages[i];
		if (stage->is_serial)
			REEL_TRY(reel_job_enter(job, i));
		REEL_TRY(stage->run(stage->context, batch));
		if (stage->is_serial)
			reel_job_leave(job, i);
	}
	if (run->recording->is_streaming)
		return NULL;
	uint64_t done = job->number + 1 == count ? agenda->size : agenda->size / count * (job->number + 1);
	return reel_progress(run->recording->observer, run->phase, done, agenda->size);
}

struct reel_error *reel_run_agenda(struct reel_run *run, const struct reel_agenda *agenda)
{
	uint64_t affordable = REEL_MAX(BUCKET_MEMORY / (agenda->largest_size + 1), 2);
	REEL_TRY_ALLOC(reel_vec_resize(&run->gatherers, run->recording->threads));
	run->gathering.agenda = agenda;
	return reel_parallel_run(REEL_MIN(run->recording->threads, affordable), agenda->buckets.count - 1, run_bucket,
				 run);
}

struct reel_error *reel_run_stretches(struct reel_run *run)
{
	struct reel_recording_index *index = run->recording->index;
	struct reel_range range = run->gathering.sieve.range;
	REEL_LOCAL(reel_agenda) agenda = { 0 };
	run->gathering.sorted = NULL;
	if (!run->gathering.by_time)
		REEL_TRY(reel_agenda_in_file_order(&agenda, &index->stretches, range, UNSORTED_BUCKET));
	else if (!index->sorted)
		REEL_TRY(reel_agenda_in_time_order(&agenda, &index->stretches, range, true));
	if (!agenda.buckets.count) {
		if (!index->sorted)
			REEL_TRY(reel_presort(run->recording));
		run->gathering.sorted = index->sorted;
		REEL_TRY(reel_agenda_in_time_order(&agenda, &index->in_sorted, range, false));
	}
	return reel_run_agenda(run, &agenda);
}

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

bool reel_recording_reads_counters(const struct reel_recording *recording)
{
	REEL_EACH(part, &recording->parts)
		REEL_EACH(event, &part->input->meta->events)
			if ((*event)->attr.sample_type & PERF_SAMPLE_READ)
				return true;
	return false;
}

struct reel_error *reel_recording_run(struct reel_recording *recording, const struct reel_pass *pass)
{
	struct reel_range range = pass->range.end ? pass->range : REEL_ALL_TIME;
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
	return recording->is_streaming ? reel_run_stream(&run) : reel_run_stretches(&run);
}
