#include "recorder/stacks/unwind_stage.h"

#include "base/units.h"
#include "order/live.h"
#include "recorder/shared/pack.h"
#include "recorder/stacks/sample_chain.h"
#include "tasks/restate.h"

/** With more bytes of samples waiting for the worker, further ones are not unwound. */
#define MAX_WAITING REEL_MIB(48)
/** A worker that takes this long over one sample is stuck, perhaps on the file of a server that is down. */
#define MAX_SILENCE REEL_SECONDS(3)
/** A task's last samples can follow its EXIT. */
#define EXIT_MARGIN REEL_SECONDS(1)
#define TIDY_INTERVAL REEL_SECONDS(10)

struct sample {
	struct reel_record record;
	struct reel_maps *maps; // Counted.
};

/** The worker reads the samples, and writes the converter until it sets is_done. The rest is the recorder's. */
struct job {
	struct reel_work work;
	struct reel_unwind_stage *stage; // Borrowed.
	REEL_VEC(struct sample) samples; // In time order.
	struct reel_chunks chunks;	 // Hold their bytes.
	uint64_t bytes;
	struct reel_sample_converter converter;
	atomic_bool is_done;
	atomic_bool is_delivered;		 // If it is not done, the worker need not go on.
	REEL_VEC(struct reel_tasks *) old_tasks; // Owned; replaced states, which its maps or earlier ones are from.
};

struct reel_unwind_stage {
	struct reel_unwind_options options;
	struct reel_tasks *tasks;    // Owned; as of the last job.
	struct reel_live *live;	     // Owned.
	struct reel_chunks unread;   // The chunks that `live` has samples from.
	REEL_VEC(struct job *) jobs; // Owned; those given to the worker, the oldest first.
	uint64_t waiting_bytes;
	struct reel_packer packer;
	struct reel_worker worker;
	struct reel_work_queue done;	 // Only ever woken.
	uint64_t tidied_at;		 // The worker's.
	atomic_uint_least64_t progress;	 // Counts the worker's samples.
	uint64_t seen_progress, seen_at; // When that last changed, or there was nothing to do.
};

/* The worker's thread */

static void tidy(void *stage)
{
	reel_unwinder_tidy(((struct reel_unwind_stage *)stage)->options.unwinder);
}

static void run_job(struct reel_work *work)
{
	struct job *job = REEL_CONTAINER(work, struct job, work);
	struct reel_unwind_stage *stage = job->stage;
	for (size_t i = 0; i < job->samples.count && !atomic_load(&job->is_delivered); i++) {
		reel_sample_convert(&job->converter, &job->samples.items[i].record, job->samples.items[i].maps);
		atomic_fetch_add(&stage->progress, 1);
	}
	atomic_store(&job->is_done, true);
	reel_work_queue_wake(stage->options.recorder);
	reel_work_queue_wake(&stage->done);
	uint64_t now = reel_clock_now(CLOCK_MONOTONIC);
	if (now - stage->tidied_at >= TIDY_INTERVAL) {
		stage->tidied_at = now;
		tidy(stage);
	}
}

/* The recorder's thread */

static void job_free(struct job *job)
{
	REEL_EACH(sample, &job->samples)
		reel_maps_drop(sample->maps);
	REEL_EACH(tasks, &job->old_tasks)
		reel_tasks_free(*tasks);
	reel_vec_release(&job->samples);
	reel_vec_release(&job->old_tasks);
	reel_chunks_release(&job->chunks);
	reel_sample_converter_release(&job->converter);
	free(job);
}

struct reel_error *reel_unwind_stage_new(const struct reel_unwind_options *options, struct reel_unwind_stage **out)
{
	struct reel_unwind_stage *stage = *out = calloc(1, sizeof *stage);
	REEL_TRY_ALLOC(stage);
	stage->options = *options;
	stage->packer.writer.pool = options->pool;
	stage->worker = (struct reel_worker){ .idle = tidy, .context = stage, .patience = TIDY_INTERVAL };
	REEL_TRY_ALLOC(stage->live = reel_live_new(options->ring_meta));
	REEL_TRY(reel_work_queue_open(&stage->done));
	return reel_worker_start(&stage->worker, "reel-unwind");
}

void reel_unwind_stage_free(struct reel_unwind_stage *stage)
{
	if (!stage)
		return;
	REEL_EACH(job, &stage->jobs)
		atomic_store(&(*job)->is_delivered, true);
	reel_worker_stop(&stage->worker);
	REEL_EACH(job, &stage->jobs)
		job_free(*job);
	reel_vec_release(&stage->jobs);
	reel_work_queue_close(&stage->done);
	reel_packer_release(&stage->packer);
	reel_chunks_release(&stage->unread);
	reel_live_free(stage->live);
	reel_tasks_free(stage->tasks);
	free(stage);
}

struct reel_error *reel_unwind_stage_describe(struct reel_unwind_stage *stage, struct reel_bytes records)
{
	REEL_AUTO(reel_tasks) tasks = reel_tasks_new(REEL_TASKS_PRESENT);
	REEL_TRY_ALLOC(tasks);
	REEL_TRY(reel_restate_apply(tasks, stage->options.meta, records));
	if (stage->options.python)
		reel_python_stacks_see(stage->options.python, stage->options.meta, records);
	// Maps must not outlive the state that made them.
	if (stage->jobs.count)
		REEL_TRY_ALLOC(reel_vec_push(&(*reel_vec_last(&stage->jobs))->old_tasks, stage->tasks));
	else
		reel_tasks_free(stage->tasks);
	stage->tasks = REEL_TAKE(tasks);
	return NULL;
}

struct reel_error *reel_unwind_stage_add(struct reel_unwind_stage *stage, struct reel_chunk *chunk)
{
	if (!chunk->summary.is_tasks)
		REEL_TRY(reel_chunks_add(&stage->unread, chunk));
	else if (stage->options.python)
		reel_python_stacks_see(stage->options.python, stage->options.meta,
				       (struct reel_bytes){ chunk->data, chunk->summary.size });
	return reel_live_add(stage->live, chunk);
}

static struct reel_error *add_sample(struct reel_unwind_stage *stage, const struct reel_record *record, struct job *job)
{
	struct reel_task task;
	reel_tasks_find(stage->tasks, reel_sample_pid(record), REEL_NO_ID, record->key, &task);
	REEL_TRY_ALLOC(reel_vec_reserve(&job->samples, job->samples.count + 1));
	job->samples.items[job->samples.count++] = (struct sample){ *record, reel_maps_hold(task.maps) };
	job->bytes += record->size;
	return NULL;
}

static struct reel_error *fill_job(struct reel_unwind_stage *stage, uint64_t time, struct job *job)
{
	for (;;) {
		struct reel_batch *batch;
		REEL_TRY(reel_live_next(stage->live, time, &batch));
		if (!batch)
			break;
		REEL_EACH(record, &batch->records)
			REEL_TRY(record->type == REEL_RECORD_SAMPLE ? add_sample(stage, record, job) :
								      reel_tasks_apply(stage->tasks, record));
	}
	reel_tasks_forget(stage->tasks, reel_sub_saturating(time, EXIT_MARGIN));
	REEL_EACH(chunk, &stage->unread)
		if ((*chunk)->summary.first_time < time)
			REEL_TRY(reel_chunks_add(&job->chunks, *chunk));
	size_t kept = 0;
	REEL_EACH(chunk, &stage->unread) {
		if ((*chunk)->summary.last_time < time)
			reel_chunk_free(*chunk);
		else
			stage->unread.items[kept++] = *chunk;
	}
	stage->unread.count = kept;
	return NULL;
}

static struct reel_error *deliver(struct reel_unwind_stage *stage, const struct reel_sample_converter *converter)
{
	reel_status_add(stage->options.status, stacks_truncated, converter->truncated);
	REEL_TRY(reel_buffer_check(&converter->out));
	return reel_packer_add_bytes(&stage->packer, stage->options.meta, reel_buffer_bytes(&converter->out),
				     REEL_ALL_TIME);
}

static struct reel_error *deliver_without_unwinding(struct reel_unwind_stage *stage, const struct job *job)
{
	REEL_LOCAL(reel_sample_converter) converter = { .meta = stage->options.meta };
	REEL_EACH(sample, &job->samples)
		reel_sample_convert(&converter, &sample->record, sample->maps);
	reel_status_add(stage->options.status, stacks_skipped, converter.truncated);
	return deliver(stage, &converter);
}

static bool is_stuck(struct reel_unwind_stage *stage)
{
	uint64_t now = reel_clock_now(CLOCK_MONOTONIC), progress = atomic_load(&stage->progress);
	if (progress != stage->seen_progress || !stage->jobs.count) {
		stage->seen_progress = progress;
		stage->seen_at = now;
	}
	return now - stage->seen_at > MAX_SILENCE;
}

/** Delivers the jobs that are done, or all of them if the worker is stuck. Lowers *time to the start of the others. */
static struct reel_error *collect(struct reel_unwind_stage *stage, uint64_t *time)
{
	bool gives_up = is_stuck(stage);
	size_t done = 0;
	for (size_t i = 0; i < stage->jobs.count; i++) {
		struct job *job = stage->jobs.items[i];
		bool is_done = atomic_load(&job->is_done);
		done += is_done && done == i;
		if (atomic_load(&job->is_delivered))
			continue;
		if (!is_done && !gives_up) {
			// The maps for its Python frames come just before it.
			*time = REEL_MIN(*time, job->samples.items[0].record.key.time - 1);
			continue;
		}
		atomic_store(&job->is_delivered, true);
		REEL_TRY(is_done ? deliver(stage, &job->converter) : deliver_without_unwinding(stage, job));
	}
	for (size_t i = 0; i < done; i++) {
		stage->waiting_bytes -= stage->jobs.items[i]->bytes;
		job_free(stage->jobs.items[i]);
	}
	stage->jobs.count -= done;
	if (done)
		memmove(stage->jobs.items, stage->jobs.items + done, stage->jobs.count * sizeof(struct job *));
	return NULL;
}

static struct reel_error *start_job(struct reel_unwind_stage *stage, uint64_t time)
{
	struct job *job = calloc(1, sizeof *job);
	REEL_TRY_ALLOC(job);
	job->work.run = run_job;
	job->stage = stage;
	job->converter = (struct reel_sample_converter){ .meta = stage->options.meta,
							 .unwinder = stage->options.unwinder,
							 .python = stage->options.python };
	struct reel_error *error = fill_job(stage, time, job);
	if (!error && job->samples.count && !is_stuck(stage) && stage->waiting_bytes < MAX_WAITING &&
	    reel_vec_push(&stage->jobs, job)) {
		stage->waiting_bytes += job->bytes;
		reel_work_queue_post(&stage->worker.queue, &job->work);
		return NULL;
	}
	error = error ?: deliver_without_unwinding(stage, job);
	job_free(job);
	return error;
}

struct reel_error *reel_unwind_stage_advance(struct reel_unwind_stage *stage, uint64_t *time, bool waits,
					     struct reel_chunks *chunks)
{
	uint64_t done_until = *time;
	REEL_TRY(collect(stage, &done_until));
	REEL_TRY(start_job(stage, *time));
	for (;;) {
		done_until = *time;
		REEL_TRY(collect(stage, &done_until));
		if (!waits || done_until == *time)
			break;
		reel_work_queue_wait(&stage->done, MAX_SILENCE / 4);
		reel_work_queue_run(&stage->done);
	}
	*time = done_until;
	REEL_EACH(chunk, &stage->packer.made)
		REEL_TRY(reel_chunks_add(chunks, *chunk));
	reel_chunks_clear(&stage->packer.made);
	return NULL;
}
