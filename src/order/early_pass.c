#include "order/early_pass.h"

#include "order/unseen.h"

#define SMALLEST_INPUT REEL_MIB(16)

void reel_early_pass_release(struct reel_early_pass *early)
{
	reel_tasks_free(early->timeline);
	reel_steady_tasks_release(&early->steady);
	reel_table_release(&early->awaited);
}

bool reel_recording_can_read_once(const struct reel_recording *recording)
{
	const struct reel_part *part = recording->parts.items;
	if (recording->is_scanned || recording->is_streaming || recording->parts.count > 1 ||
	    reel_recording_reads_counters(recording) || reel_part_can_go_unseen(recording, part))
		return false;
	REEL_EACH(event, &part->input->meta->events)
		if (reel_attr_has(&(*event)->attr, REEL_ATTR_DEFER_CALLCHAIN) || !(*event)->layout.trailer_time)
			return false;
	return !part->shift && !part->lacks_timeline && reel_source_size(part->input->source) >= SMALLEST_INPUT;
}

static struct reel_error *run_stages(void *context, struct reel_batch *batch)
{
	const struct reel_run *run = context;
	if (run->gathering.sieve.kinds) {
		size_t kept = 0;
		REEL_EACH(record, &batch->records)
			if (reel_sieve_keeps(&run->gathering.sieve, record))
				batch->records.items[kept++] = *record;
		batch->records.count = kept;
	}
	for (size_t i = 0; i < run->stage_count && batch->records.count; i++)
		REEL_TRY(run->stages[i].run(run->stages[i].context, batch));
	return NULL;
}

struct reel_error *reel_early_pass_start(struct reel_early_pass *early, struct reel_part *part)
{
	REEL_TRY(reel_steady_tasks_start(&early->steady, part->input->meta));
	early->taker = (struct reel_sample_taker){ early->steady.ids, { run_stages, early->run, false } };
	REEL_EACH(record, &part->index->changes.records) {
		REEL_TRY(reel_steady_tasks_add(&early->steady, record));
		REEL_TRY_ALLOC(reel_table_put(&early->awaited, record->key.position));
	}
	return reel_part_apply_changes(part, UINT64_MAX);
}

void reel_early_pass_check(struct reel_early_pass *early, const struct reel_part *part,
			   const struct reel_record *record)
{
	if (!reel_table_remove(&early->awaited, record->key.position) &&
	    !reel_steady_tasks_survive(&early->steady, part->tasks, record))
		reel_early_pass_abandon(early);
}

static struct reel_error *drop_taken(void *context, struct reel_batch *batch)
{
	const struct reel_steady_tasks *steady = context;
	size_t kept = 0;
	REEL_EACH(record, &batch->records)
		if (!reel_steady_sample(steady->ids, record))
			batch->records.items[kept++] = *record;
	batch->records.count = kept;
	return NULL;
}

struct reel_error *reel_early_pass_finish(struct reel_early_pass *early)
{
	if (early->is_void || early->awaited.count)
		return reel_error_new(REEL_ERR_REPEAT, "a task changed after its samples were named; read them again");
	struct reel_stage stages[REEL_MAX_STAGES + 1] = { { drop_taken, &early->steady, false } };
	memcpy(stages + 1, early->run->stages, early->run->stage_count * sizeof *stages);
	REEL_LOCAL(reel_run) run = *early->run;
	run.stages = stages;
	run.stage_count++;

	__attribute__((cleanup(reel_vec_auto_free))) struct reel_stretches left = { 0 };
	REEL_EACH(stretch, &run.recording->index->stretches)
		if (stretch->has_samples_left)
			REEL_TRY_ALLOC(reel_vec_push(&left, *stretch));
	REEL_LOCAL(reel_agenda) agenda = { 0 };
	REEL_TRY(reel_agenda_in_file_order(&agenda, &left, REEL_ALL_TIME, REEL_UNSORTED_BUCKET));
	return reel_run_agenda(&run, &agenda);
}
