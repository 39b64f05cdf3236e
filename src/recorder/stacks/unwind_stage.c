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
#define READS_PER_JOB 32
#define TIDY_INTERVAL REEL_SECONDS(10)

/** The worker has the converter, and the stacks that it reads for samples, until it sets is_done. The rest is the
 * recorder's. */
struct job {
	struct reel_work work;
	struct reel_unwind_stage *stage;	    // Borrowed.
	REEL_VEC(struct reel_taken_sample) samples; // In time order.
	struct reel_chunks chunks;		    // Hold their bytes.
	uint64_t bytes;
	struct reel_sample_converter converter;
	uint64_t read_by; // Unless it is 0, the job waits to learn whether its threads ran before this time.
	bool is_repeat;	  // Only the samples whose stacks were read from their processes are left to do.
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
	uint64_t seen_until, last_skipped; // The jobs have all samples between these two times.
	struct reel_packer packer;
	struct reel_worker worker;
	struct reel_work_queue done;	 // Only ever woken.
	uint64_t tidied_at;		 // The worker's.
	atomic_uint_least64_t progress;	 // Counts the worker's samples.
	uint64_t seen_progress, seen_at; // When that last changed, or there was nothing to do.
};

static bool is_pending(const struct job *job, const struct reel_taken_sample *sample)
{
	return !job->is_repeat || sample->stack.data;
}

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
		if (is_pending(job, &job->samples.items[i]))
			reel_sample_convert(&job->converter, &job->samples.items[i]);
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
	REEL_EACH(sample, &job->samples) {
		reel_maps_drop(sample->maps);
		reel_buffer_release(&sample->stack);
	}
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
	job->samples.items[job->samples.count++] =
		(struct reel_taken_sample){ .record = *record, .maps = reel_maps_hold(task.maps) };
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
		if (is_pending(job, sample))
			reel_sample_convert(&converter, sample);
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

/** Drops the stacks that were read for the job's threads if `later` shows them in another wait by then. */
static void drop_outdated(struct job *job, const struct job *later)
{
	REEL_EACH(sample, &job->samples) {
		const struct reel_record *own = &sample->record;
		for (size_t i = 0; sample->stack.size && i < later->samples.count; i++) {
			const struct reel_record *other = &later->samples.items[i].record;
			if (other->event == own->event && reel_sample_tid(other) == reel_sample_tid(own) &&
			    other->key.time > own->key.time && other->key.time <= job->read_by)
				sample->stack.size = 0;
		}
	}
}

/** Makes a job that is done stand for the samples whose stacks were read from their processes. False if it has none. */
static bool keep_unconverted(struct job *job, uint64_t now)
{
	bool has_any = false;
	REEL_EACH(sample, &job->samples)
		has_any |= sample->stack.size != 0;
	if (!has_any || job->is_repeat)
		return false;
	job->read_by = now;
	job->converter.out.size = job->converter.truncated = job->converter.reads_left = 0;
	return job->is_repeat = true;
}

/** Gives such a job back to the worker once the stream has reached the time of the reading. */
static void repeat_if_due(struct reel_unwind_stage *stage, size_t index, bool is_last)
{
	struct job *job = stage->jobs.items[index];
	stage->seen_at = reel_clock_now(CLOCK_MONOTONIC);
	if (stage->seen_until <= job->read_by && !is_last)
		return;
	for (size_t later = index; later < stage->jobs.count; later++)
		drop_outdated(job, stage->jobs.items[later]);
	REEL_EACH(sample, &job->samples)
		if (stage->seen_until <= job->read_by || stage->last_skipped > sample->record.key.time)
			sample->stack.size = 0;
	job->read_by = 0;
	atomic_store(&job->is_done, false);
	reel_work_queue_post(&stage->worker.queue, &job->work);
}

/** Delivers the jobs that are done, or all of them if the worker is stuck. Lowers *time to the start of the others. */
static struct reel_error *collect(struct reel_unwind_stage *stage, uint64_t *time, bool is_last)
{
	bool gives_up = is_stuck(stage);
	size_t done = 0;
	for (size_t i = 0; i < stage->jobs.count; i++) {
		struct job *job = stage->jobs.items[i];
		bool is_done = atomic_load(&job->is_done);
		if (!atomic_load(&job->is_delivered) && !job->read_by && (is_done || gives_up)) {
			REEL_TRY(is_done ? deliver(stage, &job->converter) : deliver_without_unwinding(stage, job));
			atomic_store(&job->is_delivered,
				     !is_done || !keep_unconverted(job, stage->options.now(stage->options.context)));
		}
		if (atomic_load(&job->is_delivered)) {
			done += is_done && done == i;
			continue;
		}
		// The maps for its Python frames come just before it.
		*time = REEL_MIN(*time, job->samples.items[0].record.key.time - 1);
		if (job->read_by)
			repeat_if_due(stage, i, is_last);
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
	job->converter.reads_left = READS_PER_JOB;
	struct reel_error *error = fill_job(stage, time, job);
	stage->seen_until = time;
	if (!error && job->samples.count && !is_stuck(stage) && stage->waiting_bytes < MAX_WAITING &&
	    reel_vec_push(&stage->jobs, job)) {
		stage->waiting_bytes += job->bytes;
		reel_work_queue_post(&stage->worker.queue, &job->work);
		return NULL;
	}
	stage->last_skipped = job->samples.count ? time : stage->last_skipped;
	error = error ?: deliver_without_unwinding(stage, job);
	job_free(job);
	return error;
}

struct reel_error *reel_unwind_stage_advance(struct reel_unwind_stage *stage, uint64_t *time, bool waits,
					     struct reel_chunks *chunks)
{
	uint64_t done_until = *time;
	REEL_TRY(collect(stage, &done_until, false));
	REEL_TRY(start_job(stage, *time));
	for (;;) {
		done_until = *time;
		REEL_TRY(collect(stage, &done_until, waits));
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
