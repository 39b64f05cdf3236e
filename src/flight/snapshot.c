#include "flight/snapshot.h"

#include "filter/slice.h"
#include "order/live.h"
#include "tasks/restate.h"

static struct reel_error *open_file(void *context, int *fd, const char **name)
{
	const struct reel_snapshot_result *result = context;
	*fd = result->output->fd;
	*name = result->output->name;
	return NULL;
}

static struct reel_error *close_file(void *context, const struct reel_slice *slice)
{
	struct reel_snapshot_result *result = context;
	if (slice) {
		result->bytes = slice->size;
		result->samples = slice->totals.samples;
	}
	return NULL;
}

static struct reel_error *slice_chunks(struct reel_snapshot *snapshot, struct reel_slicer *slicer)
{
	struct reel_range range = snapshot->coverage.range;
	REEL_AUTO(reel_live) live = reel_live_new(snapshot->meta);
	REEL_TRY_ALLOC(live);
	REEL_EACH(chunk, &snapshot->chunks)
		REEL_TRY(reel_live_add(live, *chunk));
	reel_chunks_release(&snapshot->chunks);

	struct reel_batch *batch;
	do {
		REEL_TRY(reel_live_next(live, range.start, &batch));
		if (batch)
			REEL_TRY(reel_slicer_skip(slicer, batch->records.items, batch->records.count));
	} while (batch);
	do {
		REEL_TRY(reel_live_next(live, range.end, &batch));
		if (batch)
			REEL_TRY(reel_slicer_add(slicer, batch->records.items, batch->records.count));
	} while (batch);
	if (reel_live_damaged(live))
		reel_slicer_coverage(slicer)->flags |= REEL_COVERAGE_GAPS;
	return reel_slicer_cut(slicer, range.end);
}

struct reel_error *reel_snapshot_write(struct reel_snapshot *snapshot, const char *path,
				       struct reel_snapshot_result *result)
{
	REEL_AUTO(reel_tasks) tasks = reel_tasks_new(REEL_TASKS_PRESENT);
	REEL_TRY_ALLOC(tasks);
	REEL_TRY(reel_restate_apply(tasks, snapshot->meta, reel_buffer_bytes(&snapshot->state)));
	reel_buffer_release(&snapshot->state);

	REEL_TRY(reel_output_create(path, snapshot->writer.form, &result->output));
	struct reel_slicer_options options = {
		.meta = snapshot->meta,
		.writer = snapshot->writer,
		.files = { .open = open_file, .close = close_file, .context = result },
		.present = tasks,
		.coverage = snapshot->coverage,
		.keeps_empty = true,
	};
	options.writer.form = result->output->form;
	REEL_AUTO(reel_slicer) slicer = NULL;
	REEL_TRY(reel_slicer_new(&options, &slicer));
	return slice_chunks(snapshot, slicer);
}

void reel_snapshot_release(struct reel_snapshot *snapshot)
{
	reel_buffer_release(&snapshot->state);
	reel_chunks_release(&snapshot->chunks);
}

void reel_snapshot_result_release(struct reel_snapshot_result *result)
{
	reel_output_free(REEL_TAKE(result->output));
}
