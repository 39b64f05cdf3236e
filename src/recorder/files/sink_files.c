/*
 * The sink that writes files. It queues the records for the thread reel-write. If the disk stalls, the queue grows up
 * to the budget; then records are dropped and counted until half of it has been written.
 */
#include "recorder/files/rotating_writer.h"
#include "recorder/shared/sink.h"
#include "tasks/restate.h"

struct file_sink {
	struct reel_sink sink;
	const struct reel_sink_context *sink_context; // Borrowed.
	struct reel_rotating_writer *writer;	      // Owned; only the worker uses it.
	struct reel_worker worker;
	atomic_uint_least64_t queued; // Bytes.
	bool has_begun, is_dropping;
	struct reel_coverage drops; // Its losses are the samples dropped in this stall.
	uint64_t watermark, announced_until;
};

struct write_job {
	struct reel_work work;
	struct file_sink *files; // Borrowed.
	struct reel_chunks chunks;
	uint64_t watermark, bytes;
	struct reel_delivery *cut; // Or NULL.
	bool ends_gap;		   // Records were dropped until the watermark. The chunks hold only the cut's own.
	struct reel_buffer state;
	struct reel_coverage drops;
};

static struct reel_error *write_records(struct reel_rotating_writer *writer, struct write_job *job)
{
	if (job->ends_gap)
		REEL_TRY(reel_rotating_writer_bridge(writer, job->watermark, reel_buffer_bytes(&job->state),
						     &job->drops, &job->chunks));
	return reel_rotating_writer_write(writer, &job->chunks, job->watermark);
}

static void run_job(struct reel_work *work)
{
	struct write_job *job = REEL_CONTAINER(work, struct write_job, work);
	struct file_sink *files = job->files;
	reel_status_fail(files->sink_context->status, write_records(files->writer, job));
	if (job->cut)
		reel_rotating_writer_cut(files->writer, job->cut);
	atomic_fetch_sub(&files->queued, job->bytes);
	reel_chunks_release(&job->chunks);
	reel_buffer_release(&job->state);
	reel_coverage_release(&job->drops);
	free(job);
}

static void drop_chunks(struct file_sink *files, struct reel_chunks *chunks)
{
	const struct reel_sink_context *sink_context = files->sink_context;
	if (!files->is_dropping)
		reel_status_report(sink_context->status,
				   reel_error_new(REEL_ERR_LIMIT,
						  "%s is %s behind, so samples are dropped until it catches up; "
						  "use a faster disk, -z or a larger --budget",
						  sink_context->settings->output,
						  reel_format_size(sink_context->settings->budget).text));
	files->is_dropping = true;
	uint64_t count = 0;
	REEL_EACH(chunk, chunks) {
		const struct reel_chunk_summary *summary = &(*chunk)->summary;
		if (summary->samples || summary->lost)
			reel_coverage_add_loss(&files->drops, summary->cpu, summary->samples + summary->lost);
		count += summary->samples;
	}
	reel_status_add(sink_context->status, dropped, count);
	reel_chunks_clear(chunks);
}

static struct reel_error *fill_job(struct file_sink *files, struct write_job *job, struct reel_chunks *chunks,
				   const struct reel_cut *cut)
{
	const struct reel_sink_context *sink_context = files->sink_context;
	struct reel_range range = { files->watermark, job->watermark };
	if (files->is_dropping) {
		struct reel_restatement to = { &job->state, sink_context->meta->events.items[0], job->watermark, 0 };
		REEL_TRY(reel_restate_all(&to, sink_context->tasks));
		job->ends_gap = true;
		job->drops = files->drops;
		files->drops = (struct reel_coverage){ 0 };
		files->is_dropping = false;
	}
	job->chunks = *chunks;
	*chunks = (struct reel_chunks){ 0 };
	range.start = REEL_MIN(range.start, range.end - 1);
	if (cut && cut->records.size)
		REEL_TRY(reel_sink_context_pack(sink_context, cut->records, range, &job->chunks));
	job->bytes = sizeof *job + job->state.size;
	REEL_EACH(chunk, &job->chunks)
		job->bytes += reel_chunk_cost(*chunk);
	return NULL;
}

static void refuse(const struct reel_cut *cut, struct reel_error *error)
{
	if (!cut) {
		reel_error_free(error);
		return;
	}
	cut->delivery->error = error;
	reel_delivery_send(cut->delivery);
}

static struct reel_error *take(struct reel_sink *sink, struct reel_chunks *chunks, uint64_t watermark,
			       const struct reel_cut *cut)
{
	struct file_sink *files = REEL_CONTAINER(sink, struct file_sink, sink);
	const struct reel_recorder_settings *settings = files->sink_context->settings;
	bool is_final = cut && cut->delivery->saved.kind == REEL_SAVED_FINAL;
	uint64_t queued = atomic_load(&files->queued);
	if (files->is_dropping || (queued > settings->budget && !is_final)) {
		drop_chunks(files, chunks);
		if (queued > settings->budget / 2 && !is_final) {
			refuse(cut, reel_error_new(REEL_ERR_LIMIT, "cannot rotate %s while it is so far behind",
						   settings->output));
			return NULL;
		}
	}
	if (files->has_begun && !cut && !chunks->count && watermark == files->watermark)
		return NULL;
	files->has_begun = true;

	struct write_job *job = calloc(1, sizeof *job);
	if (!job) {
		refuse(cut, reel_error_nomem());
		return reel_error_nomem();
	}
	*job = (struct write_job){
		.work.run = run_job,
		.files = files,
		.watermark = watermark,
		.cut = cut ? cut->delivery : NULL,
	};
	struct reel_error *error = fill_job(files, job, chunks, cut);
	files->watermark = watermark;
	atomic_fetch_add(&files->queued, job->bytes);
	reel_work_queue_post(&files->worker.queue, &job->work);
	return error;
}

static struct reel_error *tidy(struct reel_sink *sink, uint64_t hold)
{
	(void)sink;
	(void)hold;
	return NULL;
}

static uint64_t oldest(const struct reel_sink *sink)
{
	return REEL_CONTAINER(sink, struct file_sink, sink)->announced_until;
}

static void saved(struct reel_sink *sink, const struct reel_saved *file)
{
	struct file_sink *files = REEL_CONTAINER(sink, struct file_sink, sink);
	files->announced_until = REEL_MAX(files->announced_until, file->range.end);
}

static void free_sink(struct reel_sink *sink)
{
	struct file_sink *files = REEL_CONTAINER(sink, struct file_sink, sink);
	reel_worker_stop(&files->worker);
	reel_rotating_writer_free(files->writer);
	reel_coverage_release(&files->drops);
	free(files);
}

struct reel_error *reel_sink_for_files(const struct reel_sink_context *sink_context, struct reel_bytes state,
				       uint64_t start, struct reel_sink **sink)
{
	static const struct reel_sink_calls calls = { take, tidy, oldest, saved, free_sink };
	struct file_sink *files = calloc(1, sizeof *files);
	REEL_TRY_ALLOC(files);
	files->sink.calls = &calls;
	files->sink_context = sink_context;
	files->watermark = start;
	*sink = &files->sink;
	REEL_TRY(reel_rotating_writer_new(sink_context, state, start, &files->writer));
	reel_work_queue_wake(sink_context->after_save->recorder); // So that the first take, and the file, come at once.
	return reel_worker_start(&files->worker, "reel-write");
}
