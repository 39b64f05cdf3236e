#include "recorder/live_pass.h"

#include "tasks/restate.h"

/** A record may be patched until the pass hands its chunk on, as no other thread sees it yet. */
static uint8_t *writable(const struct reel_record *record)
{
	return (uint8_t *)record->data;
}

static void show_to_keeper(struct reel_live_pass *pass, struct reel_bytes records)
{
	for (struct reel_record record; pass->keeper && reel_records_next(pass->meta, &records, &record);)
		reel_keeper_see(pass->keeper, &record, writable(&record));
}

static struct reel_error *describe(struct reel_live_pass *pass, uint64_t time, bool with_kernel,
				   struct reel_buffer *out)
{
	REEL_TRY(pass->source->calls->describe(pass->source, time, with_kernel, out));
	REEL_TRY(reel_buffer_check(out));
	show_to_keeper(pass, reel_buffer_bytes(out));
	return pass->unwinding ? reel_unwind_stage_describe(pass->unwinding, reel_buffer_bytes(out)) : NULL;
}

struct reel_error *reel_live_pass_start(struct reel_live_pass *pass, struct reel_buffer *state)
{
	pass->packer.writer.pool = pass->pool;
	pass->resync.meta = pass->meta;
	REEL_TRY_ALLOC(pass->live = reel_live_new(pass->meta));
	// Counter totals must become steps here, or a window's first sample would count all that came before it.
	REEL_EACH(event, &pass->meta->events)
		pass->has_counters |= ((*event)->attr.sample_type & PERF_SAMPLE_READ) != 0;
	pass->orders_samples = pass->has_counters;
	REEL_EACH(hook, pass->hooks) {
		pass->runs_stages |= hook->stage != NULL;
		pass->orders_samples |= hook->stage && !hook->tasks_only;
	}

	// Tracking began earlier, and its records are applied on top: whatever changed during the scan ends up right.
	REEL_TRY(describe(pass, 0, true, state));
	return reel_restate_apply(pass->tasks, pass->meta, reel_buffer_bytes(state));
}

void reel_live_pass_suspect(struct reel_live_pass *pass, struct reel_range range)
{
	pass->loss.start = pass->loss.end ? REEL_MIN(pass->loss.start, range.start) : range.start;
	pass->loss.end = REEL_MAX(pass->loss.end, range.end);
}

/** What a ring lost lies between its LOST record and the record before that. */
static struct reel_error *find_losses(struct reel_live_pass *pass, const struct reel_chunk *chunk)
{
	struct reel_bytes records = { chunk->data, chunk->summary.size };
	uint64_t previous = pass->ordered_until;
	for (struct reel_record record; reel_records_next(pass->meta, &records, &record); previous = record.key.time) {
		if (record.type != REEL_RECORD_LOST)
			continue;
		if (chunk->summary.is_tasks)
			reel_live_pass_suspect(pass, (struct reel_range){ previous + 1, record.key.time + 1 });
		REEL_EACH(hook, pass->hooks)
			if (hook->loss && !chunk->summary.is_tasks && record.key.time)
				REEL_TRY(hook->loss(hook->context, (struct reel_range){ previous, record.key.time },
						    reel_record_origin(&record).cpu));
	}
	return NULL;
}

struct reel_error *reel_live_pass_add(struct reel_live_pass *pass, struct reel_chunk *chunk)
{
	chunk->summary.sequence = ++pass->sequence;
	if (chunk->summary.is_tasks) {
		struct reel_bytes records = { chunk->data, chunk->summary.size };
		show_to_keeper(pass, records);
		if (pass->unwinding)
			REEL_TRY(reel_unwind_stage_add(pass->unwinding, chunk));
	}
	if (chunk->summary.lost && (chunk->summary.is_tasks || pass->orders_samples))
		REEL_TRY(find_losses(pass, chunk));
	if (chunk->summary.is_tasks || pass->orders_samples)
		return reel_live_add(pass->live, chunk);
	return pass->has_output ? reel_chunks_add(&pass->output, chunk) : NULL;
}

static struct reel_error *show_to_stages(struct reel_live_pass *pass, const struct reel_record *records, size_t count,
					 bool is_last)
{
	struct reel_batch *piece = &pass->piece;
	reel_batch_reset(piece);
	REEL_TRY_ALLOC(reel_vec_reserve(&piece->records, count));
	if (count)
		memcpy(piece->records.items, records, count * sizeof *records);
	piece->records.count = count;
	piece->watermark = pass->ordered_until;
	piece->is_last = is_last;
	REEL_EACH(hook, pass->hooks)
		if (hook->stage)
			REEL_TRY(hook->stage(hook->context, piece));
	return NULL;
}

/** After a stage has failed the records pass as they came: without their task records, later ones would be misnamed. */
static struct reel_error *run_stages(struct reel_live_pass *pass, const struct reel_record *records, size_t count,
				     uint64_t watermark, bool is_last)
{
	pass->ordered_until = REEL_MAX(pass->ordered_until, watermark);
	if (pass->runs_stages) {
		pass->stage_error = show_to_stages(pass, records, count, is_last);
		pass->runs_stages = !pass->stage_error;
	}
	if (pass->runs_stages) {
		records = pass->piece.records.items;
		count = pass->piece.records.count;
		watermark = is_last ? watermark : pass->piece.watermark;
	}
	pass->watermark = REEL_MAX(pass->watermark, watermark);
	for (size_t at = 0; pass->has_output && at < count; at++)
		REEL_TRY(reel_packer_add(&pass->packer, &records[at]));
	return NULL;
}

static struct reel_error *pass_corrections(struct reel_live_pass *pass, const struct reel_buffer *corrections,
					   uint64_t position)
{
	REEL_TRY(reel_buffer_check(corrections));
	struct reel_bytes records = reel_buffer_bytes(corrections);
	for (struct reel_record record; reel_records_next(pass->meta, &records, &record);) {
		record.key.position = position;
		REEL_TRY(run_stages(pass, &record, 1, record.key.time, false));
		REEL_TRY(reel_tasks_apply(pass->tasks, &record));
	}
	return NULL;
}

static struct reel_error *track(struct reel_live_pass *pass, const struct reel_record *record)
{
	REEL_TRY(reel_tasks_apply(pass->tasks, record));
	REEL_LOCAL(reel_buffer) corrections = { 0 };
	reel_task_resync_check(&pass->resync, pass->tasks, record, &corrections);
	return pass_corrections(pass, &corrections, record->key.position);
}

/** Cuts the batch after each task record, so that the stages always see the task state of their records' time. */
static struct reel_error *pass_batch(struct reel_live_pass *pass, const struct reel_batch *batch)
{
	const struct reel_record *start = batch->records.items, *end = start + batch->records.count;
	for (const struct reel_record *record = start; record < end; record++) {
		if (REEL_UNLIKELY(pass->has_counters) && record->type == REEL_RECORD_SAMPLE)
			REEL_TRY(reel_counters_to_steps(&pass->counters, record, writable(record)));
		if (REEL_LIKELY(!reel_record_changes_tasks(record->type)))
			continue;
		REEL_TRY(run_stages(pass, start, (size_t)(record + 1 - start), record->key.time, false));
		REEL_TRY(track(pass, record));
		start = record + 1;
	}
	return start < end ? run_stages(pass, start, (size_t)(end - start), batch->watermark, false) : NULL;
}

static struct reel_error *pass_until(struct reel_live_pass *pass, uint64_t time)
{
	for (;;) {
		struct reel_batch *batch;
		REEL_TRY(reel_live_next(pass->live, time, &batch));
		if (!batch)
			return NULL;
		REEL_TRY(pass_batch(pass, batch));
	}
}

static struct reel_error *read_proc_again(struct reel_live_pass *pass)
{
	REEL_LOCAL(reel_buffer) description = { 0 };
	struct reel_range loss = pass->loss;
	pass->loss = (struct reel_range){ 0 };
	uint64_t time = pass->source->calls->now(pass->source);
	REEL_TRY(describe(pass, time, false, &description));
	return reel_task_resync_add(&pass->resync, loss, time, reel_buffer_bytes(&description));
}

static struct reel_error *settle_resync(struct reel_live_pass *pass, uint64_t time)
{
	if (pass->loss.end)
		REEL_TRY(read_proc_again(pass));
	while (reel_task_resync_due(&pass->resync) < time) {
		uint64_t due = REEL_MAX(reel_task_resync_due(&pass->resync), pass->ordered_until);
		REEL_TRY(pass_until(pass, due));
		REEL_LOCAL(reel_buffer) corrections = { 0 };
		REEL_TRY(reel_task_resync_settle(&pass->resync, pass->tasks, due, &corrections));
		REEL_TRY(pass_corrections(pass, &corrections, 0));
	}
	return NULL;
}

struct reel_error *reel_live_pass_advance(struct reel_live_pass *pass, uint64_t time, bool is_last)
{
	time = REEL_MAX(time, pass->ordered_until);
	REEL_TRY(settle_resync(pass, time));
	REEL_TRY(pass_until(pass, time));
	REEL_TRY(run_stages(pass, NULL, 0, time, is_last));
	REEL_TRY(reel_packer_flush(&pass->packer));
	REEL_EACH(chunk, &pass->packer.made) {
		(*chunk)->summary.sequence = ++pass->sequence;
		REEL_TRY(reel_chunks_add(&pass->output, *chunk));
	}
	reel_chunks_clear(&pass->packer.made);
	return REEL_TAKE(pass->stage_error);
}

void reel_live_pass_release(struct reel_live_pass *pass)
{
	reel_chunks_release(&pass->output);
	reel_error_free(pass->stage_error);
	reel_live_free(pass->live);
	reel_packer_release(&pass->packer);
	reel_batch_release(&pass->piece);
	reel_task_resync_release(&pass->resync);
	reel_counter_totals_release(&pass->counters);
}
