#include "recorder/window/snapshot.h"

#include "order/live.h"
#include "slice/slice.h"
#include "tasks/restate.h"

#define SHRINK_MARGIN 0.05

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
		result->usage = reel_usage_take(slice->usage);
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

static struct reel_error *write_once(struct reel_snapshot *snapshot, const char *path,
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
		.finds_usage = true,
	};
	options.writer.form = result->output->form;
	REEL_AUTO(reel_slicer) slicer = NULL;
	REEL_TRY(reel_slicer_new(&options, &slicer));
	return slice_chunks(snapshot, slicer);
}

/** Leaves the snapshot whole, for another try. */
static struct reel_error *write_copy(const struct reel_snapshot *snapshot, const char *path,
				     struct reel_snapshot_result *result)
{
	REEL_LOCAL(reel_snapshot) copy = { snapshot->meta, snapshot->writer, .coverage = snapshot->coverage };
	reel_buffer_add(&copy.state, snapshot->state.data, snapshot->state.size);
	REEL_TRY(reel_buffer_check(&copy.state));
	REEL_EACH(chunk, &snapshot->chunks)
		REEL_TRY(reel_chunks_add(&copy.chunks, *chunk));
	return write_once(&copy, path, result);
}

/** Takes each chunk's records to be spread evenly over its time. */
static double bytes_within(const struct reel_chunks *chunks, uint64_t start, uint64_t end)
{
	double bytes = 0;
	REEL_EACH(chunk, chunks) {
		const struct reel_chunk_summary *summary = &(*chunk)->summary;
		uint64_t first = summary->first_time, after = reel_add_saturating(summary->last_time, 1);
		uint64_t inside = reel_sub_saturating(REEL_MIN(after, end), REEL_MAX(first, start));
		bytes += inside ? summary->size * (double)inside / (double)(after - first) : 0;
	}
	return bytes;
}

/** A later start, from which that share of the range's bytes is left. Records come in bursts, so time would not do. */
static uint64_t start_for_share(const struct reel_chunks *chunks, struct reel_range range, double share)
{
	double wanted = share * bytes_within(chunks, range.start, range.end);
	uint64_t early = range.start, late = range.end;
	while (wanted > 0 && late - early > 1) {
		uint64_t middle = early + (late - early) / 2;
		*(bytes_within(chunks, middle, range.end) > wanted ? &early : &late) = middle;
	}
	return late;
}

struct reel_error *reel_snapshot_write(struct reel_snapshot *snapshot, const char *path,
				       struct reel_snapshot_result *result)
{
	if (!snapshot->max_size)
		return snapshot->writer.form == REEL_FORM_DIRECTORY ? write_copy(snapshot, path, result) :
								      write_once(snapshot, path, result);
	// Only writing tells the size, as it depends on compression and on the tasks that have to be restated.
	struct reel_range *range = &snapshot->coverage.range;
	for (unsigned tries = 1;; tries++) {
		REEL_TRY(write_copy(snapshot, path, result));
		if (result->bytes <= snapshot->max_size)
			return NULL;
		if (range->start == range->end)
			return reel_error_new(REEL_ERR_LIMIT,
					      "its headers alone are larger than --switch-output allows");
		// Where the estimate is poor, equal steps would take too many tries.
		double share = (double)snapshot->max_size / (double)result->bytes / (1 + tries * SHRINK_MARGIN);
		range->start = start_for_share(&snapshot->chunks, *range, share);
		if (snapshot->coverage.window)
			snapshot->coverage.flags |= REEL_COVERAGE_SHORTENED;
		reel_snapshot_result_release(result);
	}
}

void reel_snapshot_release(struct reel_snapshot *snapshot)
{
	reel_buffer_release(&snapshot->state);
	reel_chunks_release(&snapshot->chunks);
}

void reel_snapshot_result_release(struct reel_snapshot_result *result)
{
	reel_output_free(REEL_TAKE(result->output));
	reel_usage_release(&result->usage);
}
