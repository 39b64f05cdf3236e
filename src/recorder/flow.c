#include "recorder/flow.h"

#include "tasks/restate.h"

/** The bytes are the flow's alone until it passes them on. */
static uint8_t *writable(const struct reel_record *record)
{
	return (uint8_t *)record->data;
}

static void show_to_keeper(struct reel_flow *flow, struct reel_bytes records)
{
	for (struct reel_record record; flow->keeper && reel_records_next(flow->meta, &records, &record);)
		reel_keeper_see(flow->keeper, &record, writable(&record));
}

static struct reel_error *describe(struct reel_flow *flow, uint64_t time, bool with_kernel, struct reel_buffer *out)
{
	REEL_TRY(flow->source->calls->describe(flow->source, time, with_kernel, out));
	REEL_TRY(reel_buffer_check(out));
	show_to_keeper(flow, reel_buffer_bytes(out));
	return NULL;
}

struct reel_error *reel_flow_start(struct reel_flow *flow, struct reel_buffer *state)
{
	flow->packer.slab.pool = flow->pool;
	flow->doubts.meta = flow->meta;
	REEL_TRY_ALLOC(flow->live = reel_live_new(flow->meta));
	// A window that starts with running totals would give its first sample all that came before.
	REEL_EACH(event, &flow->meta->events)
		flow->has_counters |= ((*event)->attr.sample_type & PERF_SAMPLE_READ) != 0;
	flow->orders_samples = flow->has_counters;
	REEL_EACH(hook, flow->hooks) {
		flow->runs_stages |= hook->stage != NULL;
		flow->orders_samples |= hook->stage && !hook->tasks_only;
	}

	// Tracking began earlier, and its records are applied on top: whatever changed during the scan ends up right.
	REEL_TRY(describe(flow, 0, true, state));
	return reel_restate_apply(flow->tasks, flow->meta, reel_buffer_bytes(state));
}

void reel_flow_suspect(struct reel_flow *flow, struct reel_range range)
{
	flow->loss.start = flow->loss.end ? REEL_MIN(flow->loss.start, range.start) : range.start;
	flow->loss.end = REEL_MAX(flow->loss.end, range.end);
}

/** What a ring lost lies between its LOST record and the record before that. */
static void find_losses(struct reel_flow *flow, struct reel_bytes records)
{
	uint64_t previous = flow->ordered_until;
	for (struct reel_record record; reel_records_next(flow->meta, &records, &record); previous = record.key.time)
		if (record.type == REEL_RECORD_LOST)
			reel_flow_suspect(flow, (struct reel_range){ previous + 1, record.key.time + 1 });
}

struct reel_error *reel_flow_add(struct reel_flow *flow, struct reel_chunk *chunk)
{
	chunk->summary.sequence = ++flow->sequence;
	if (chunk->summary.is_tasks) {
		struct reel_bytes records = { chunk->data, chunk->summary.size };
		show_to_keeper(flow, records);
		if (chunk->summary.lost)
			find_losses(flow, records);
	}
	if (chunk->summary.is_tasks || flow->orders_samples)
		return reel_live_add(flow->live, chunk);
	return flow->has_output ? reel_chunks_add(&flow->output, chunk) : NULL;
}

static struct reel_error *show_to_stages(struct reel_flow *flow, const struct reel_record *records, size_t count,
					 bool is_last)
{
	struct reel_batch *piece = &flow->piece;
	reel_batch_reset(piece);
	REEL_TRY_ALLOC(reel_vec_reserve(&piece->records, count));
	if (count)
		memcpy(piece->records.items, records, count * sizeof *records);
	piece->records.count = count;
	piece->watermark = flow->ordered_until;
	piece->is_last = is_last;
	REEL_EACH(hook, flow->hooks)
		if (hook->stage)
			REEL_TRY(hook->stage(hook->context, piece));
	return NULL;
}

/** After a stage has failed the records pass as they came: without their task records, later ones would be misnamed. */
static struct reel_error *run_stages(struct reel_flow *flow, const struct reel_record *records, size_t count,
				     uint64_t watermark, bool is_last)
{
	flow->ordered_until = REEL_MAX(flow->ordered_until, watermark);
	if (flow->runs_stages) {
		flow->stage_error = show_to_stages(flow, records, count, is_last);
		flow->runs_stages = !flow->stage_error;
	}
	if (flow->runs_stages) {
		records = flow->piece.records.items;
		count = flow->piece.records.count;
		watermark = is_last ? watermark : flow->piece.watermark;
	}
	flow->watermark = REEL_MAX(flow->watermark, watermark);
	for (size_t at = 0; flow->has_output && at < count; at++)
		REEL_TRY(reel_packer_add(&flow->packer, &records[at]));
	return NULL;
}

static struct reel_error *pass_corrections(struct reel_flow *flow, const struct reel_buffer *corrections,
					   uint64_t position)
{
	REEL_TRY(reel_buffer_check(corrections));
	struct reel_bytes records = reel_buffer_bytes(corrections);
	for (struct reel_record record; reel_records_next(flow->meta, &records, &record);) {
		record.key.position = position;
		REEL_TRY(run_stages(flow, &record, 1, record.key.time, false));
		REEL_TRY(reel_tasks_apply(flow->tasks, &record));
	}
	return NULL;
}

static struct reel_error *track(struct reel_flow *flow, const struct reel_record *record)
{
	REEL_TRY(reel_tasks_apply(flow->tasks, record));
	REEL_LOCAL(reel_buffer) corrections = { 0 };
	reel_doubts_check(&flow->doubts, flow->tasks, record, &corrections);
	return pass_corrections(flow, &corrections, record->key.position);
}

/** Cuts the batch after each task record, so that the stages always see the task state of their records' time. */
static struct reel_error *pass_batch(struct reel_flow *flow, const struct reel_batch *batch)
{
	const struct reel_record *start = batch->records.items, *end = start + batch->records.count;
	for (const struct reel_record *record = start; record < end; record++) {
		if (REEL_UNLIKELY(flow->has_counters) && record->type == REEL_RECORD_SAMPLE)
			REEL_TRY(reel_counters_to_steps(&flow->counters, record, writable(record)));
		if (REEL_LIKELY(!reel_record_changes_tasks(record->type)))
			continue;
		REEL_TRY(run_stages(flow, start, (size_t)(record + 1 - start), record->key.time, false));
		REEL_TRY(track(flow, record));
		start = record + 1;
	}
	return start < end ? run_stages(flow, start, (size_t)(end - start), batch->watermark, false) : NULL;
}

static struct reel_error *pass_until(struct reel_flow *flow, uint64_t time)
{
	for (;;) {
		struct reel_batch *batch;
		REEL_TRY(reel_live_next(flow->live, time, &batch));
		if (!batch)
			return NULL;
		REEL_TRY(pass_batch(flow, batch));
	}
}

static struct reel_error *read_proc_again(struct reel_flow *flow)
{
	REEL_LOCAL(reel_buffer) description = { 0 };
	struct reel_range loss = flow->loss;
	flow->loss = (struct reel_range){ 0 };
	uint64_t time = flow->source->calls->now(flow->source);
	REEL_TRY(describe(flow, time, false, &description));
	return reel_doubts_add(&flow->doubts, loss, time, reel_buffer_bytes(&description));
}

static struct reel_error *settle_doubts(struct reel_flow *flow, uint64_t time)
{
	if (flow->loss.end)
		REEL_TRY(read_proc_again(flow));
	while (reel_doubts_due(&flow->doubts) < time) {
		uint64_t due = REEL_MAX(reel_doubts_due(&flow->doubts), flow->ordered_until);
		REEL_TRY(pass_until(flow, due));
		REEL_LOCAL(reel_buffer) corrections = { 0 };
		REEL_TRY(reel_doubts_settle(&flow->doubts, flow->tasks, due, &corrections));
		REEL_TRY(pass_corrections(flow, &corrections, 0));
	}
	return NULL;
}

struct reel_error *reel_flow_advance(struct reel_flow *flow, uint64_t time, bool is_last)
{
	time = REEL_MAX(time, flow->ordered_until);
	REEL_TRY(settle_doubts(flow, time));
	REEL_TRY(pass_until(flow, time));
	REEL_TRY(run_stages(flow, NULL, 0, time, is_last));
	REEL_TRY(reel_packer_flush(&flow->packer));
	REEL_EACH(chunk, &flow->packer.made) {
		(*chunk)->summary.sequence = ++flow->sequence;
		REEL_TRY(reel_chunks_add(&flow->output, *chunk));
	}
	reel_chunks_clear(&flow->packer.made);
	return REEL_TAKE(flow->stage_error);
}

void reel_flow_release(struct reel_flow *flow)
{
	reel_chunks_release(&flow->output);
	reel_error_free(flow->stage_error);
	reel_live_free(flow->live);
	reel_packer_release(&flow->packer);
	reel_batch_release(&flow->piece);
	reel_doubts_release(&flow->doubts);
	reel_counter_totals_release(&flow->counters);
}
