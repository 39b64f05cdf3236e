/* The queue in front of the thread that writes files. When the disk stalls it fills up to the budget, and then sheds.
 */
#include "recorder/files/rotating_writer.h"
#include "recorder/shared/sink.h"
#include "tasks/restate.h"

struct file_sink {
	struct reel_sink sink;
	const struct reel_sink_context *sink_context; // Borrowed.
	struct reel_rotating_writer *rotating;	      // Owned; the writer's.
	struct reel_worker writer;
	atomic_uint_least64_t queued; // Bytes.
	bool is_shedding;
	struct reel_coverage drops; // Its losses are the samples shed in this stall.
	uint64_t watermark, announced_until;
};

struct shipment {
	struct reel_work work;
	struct file_sink *files; // Borrowed.
	struct reel_chunks chunks;
	uint64_t watermark, bytes;
	struct reel_delivery *cut; // Or NULL.
	bool ends_gap;		   // Then there are no chunks from before the watermark, but these two:
	struct reel_buffer state;
	struct reel_coverage drops;
};

static struct reel_error *write_shipment(struct reel_rotating_writer *rotating, struct shipment *shipment)
{
	if (shipment->ends_gap)
		REEL_TRY(reel_rotating_writer_bridge(rotating, shipment->watermark, reel_buffer_bytes(&shipment->state),
						     &shipment->drops));
	return reel_rotating_writer_write(rotating, &shipment->chunks, shipment->watermark);
}

static void unload(struct reel_work *work)
{
	struct shipment *shipment = REEL_CONTAINER(work, struct shipment, work);
	struct file_sink *files = shipment->files;
	reel_status_fail(files->sink_context->shared_status, write_shipment(files->rotating, shipment));
	if (shipment->cut)
		reel_rotating_writer_cut(files->rotating, shipment->cut);
	atomic_fetch_sub(&files->queued, shipment->bytes);
	reel_chunks_release(&shipment->chunks);
	reel_buffer_release(&shipment->state);
	reel_coverage_release(&shipment->drops);
	free(shipment);
}

static void shed(struct file_sink *files, struct reel_chunks *chunks)
{
	const struct reel_sink_context *sink_context = files->sink_context;
	if (!files->is_shedding)
		reel_status_report(sink_context->shared_status,
				   reel_error_new(REEL_ERR_LIMIT,
						  "%s is %s behind, so samples are dropped until it catches up; "
						  "use a faster disk, -z or a larger --budget",
						  sink_context->settings->output,
						  reel_format_size(sink_context->settings->budget).text));
	files->is_shedding = true;
	uint64_t count = 0;
	REEL_EACH(chunk, chunks) {
		const struct reel_chunk_summary *summary = &(*chunk)->summary;
		if (summary->samples || summary->lost)
			reel_coverage_add_loss(&files->drops, summary->cpu, summary->samples + summary->lost);
		count += summary->samples;
	}
	reel_status_add(sink_context->shared_status, dropped, count);
	reel_chunks_clear(chunks);
}

static struct reel_error *load(struct file_sink *files, struct shipment *shipment, struct reel_chunks *chunks,
			       const struct reel_cut *cut)
{
	const struct reel_sink_context *sink_context = files->sink_context;
	struct reel_range range = { files->watermark, shipment->watermark };
	if (files->is_shedding) {
		struct reel_restatement to = { &shipment->state, sink_context->meta->events.items[0],
					       shipment->watermark, 0 };
		REEL_TRY(reel_restate_all(&to, sink_context->tasks));
		shipment->ends_gap = true;
		shipment->drops = files->drops;
		files->drops = (struct reel_coverage){ 0 };
		files->is_shedding = false;
	}
	shipment->chunks = *chunks;
	*chunks = (struct reel_chunks){ 0 };
	range.start = REEL_MIN(range.start, range.end - 1);
	if (cut && cut->records.size && !shipment->ends_gap)
		REEL_TRY(reel_sink_context_pack(sink_context, cut->records, range, &shipment->chunks));
	shipment->bytes = sizeof *shipment + shipment->state.size;
	REEL_EACH(chunk, &shipment->chunks)
		shipment->bytes += reel_chunk_cost(*chunk);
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
	if (files->is_shedding || (queued > settings->budget && !is_final)) {
		shed(files, chunks);
		if (queued > settings->budget / 2 && !is_final) {
			refuse(cut, reel_error_new(REEL_ERR_LIMIT, "cannot rotate %s while it is so far behind",
						   settings->output));
			return NULL;
		}
	}
	if (!cut && !chunks->count && watermark == files->watermark)
		return NULL;

	struct shipment *shipment = calloc(1, sizeof *shipment);
	if (!shipment) {
		refuse(cut, reel_error_nomem());
		return reel_error_nomem();
	}
	*shipment = (struct shipment){
		.work.run = unload,
		.files = files,
		.watermark = watermark,
		.cut = cut ? cut->delivery : NULL,
	};
	struct reel_error *error = load(files, shipment, chunks, cut);
	files->watermark = watermark;
	atomic_fetch_add(&files->queued, shipment->bytes);
	reel_work_queue_post(&files->writer.queue, &shipment->work);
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
	reel_worker_stop(&files->writer);
	reel_rotating_writer_free(files->rotating);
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
	REEL_TRY(reel_rotating_writer_new(sink_context, state, start, &files->rotating));
	return reel_worker_start(&files->writer, "reel-write");
}
