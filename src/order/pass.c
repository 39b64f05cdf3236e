#include "order/pass.h"

#include "order/unseen.h"
#include "os/parallel.h"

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

static struct reel_error *note_damage(struct reel_run *run)
{
	__attribute__((cleanup(reel_vec_auto_free))) struct reel_flaws flaws = { 0 };
	REEL_EACH(gatherer, &run->gatherers)
		while (gatherer->flaws.count)
			REEL_TRY_ALLOC(reel_vec_push(&flaws, gatherer->flaws.items[--gatherer->flaws.count]));
	return reel_unseen_note_damage(run->recording, &flaws);
}

struct reel_error *reel_run_agenda(struct reel_run *run, const struct reel_agenda *agenda)
{
	uint64_t affordable = REEL_MAX(BUCKET_MEMORY / (agenda->largest_size + 1), 2);
	REEL_TRY_ALLOC(reel_vec_resize(&run->gatherers, run->recording->threads));
	run->gathering.agenda = agenda;
	REEL_TRY(reel_parallel_run(REEL_MIN(run->recording->threads, affordable), agenda->buckets.count - 1, run_bucket,
				   run));
	return note_damage(run);
}
