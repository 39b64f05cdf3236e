#include "analysis/sched_inputs.h"

#include "format/coverage.h"

static struct reel_error *find_losses(void *context, struct reel_batch *batch)
{
	struct reel_sched_inputs *inputs = context;
	REEL_EACH(record, &batch->records) {
		struct reel_sched_input *input = &inputs->items[record->event->input];
		REEL_TRY(reel_sched_losses_see(&input->sched.losses, record,
					       reel_sched_use_of(&input->source, record->event)));
	}
	return NULL;
}

static uint64_t start_of(const struct reel_part *part)
{
	REEL_LOCAL(reel_coverage) coverage = { 0 };
	if (reel_coverage_decode(part->input->meta, &coverage) && coverage.range.start &&
	    coverage.range.end < REEL_FAKE_TIME)
		return coverage.range.start + (uint64_t)part->shift;
	return part->totals.all.first_time;
}

struct reel_error *reel_sched_inputs_open(struct reel_sched_inputs *inputs, struct reel_recording *recording,
					  const struct reel_sched_options *options)
{
	bool may_lack_events = false;
	REEL_TRY_ALLOC(reel_vec_resize(inputs, recording->parts.count));
	for (size_t i = 0; i < inputs->count; i++) {
		const struct reel_part *part = &recording->parts.items[i];
		struct reel_sched_input *input = &inputs->items[i];
		input->meta = part->input->meta;
		input->is_streaming = recording->is_streaming;
		input->source.tasks = part->tasks;
		input->source.input = (uint32_t)i;
		REEL_TRY(reel_sched_source_bind(&input->source, input->meta, true));
		input->sched.options = *options;
		input->sched.begin = start_of(part);
		reel_sched_scope_read(&input->sched.scope, input->meta);
		if (part->totals.records[REEL_RECORD_SWITCH])
			input->sched.scope.tasks = REEL_SCHED_SWITCHING_TASKS;
		if (!input->source.has_switch_samples && !input->source.has_switch_records)
			continue;
		may_lack_events |= part->totals.records[REEL_RECORD_LOST] > 0;
		REEL_EACH(event, &input->meta->events)
			may_lack_events |= reel_sched_use_of(&input->source, *event) && reel_event_skips_hits(*event);
	}
	if (!may_lack_events || recording->is_streaming)
		return NULL;
	struct reel_pass pass = { .order = REEL_ORDER_TIME, .phase = "finding losses" };
	reel_pass_add(&pass, (struct reel_stage){ find_losses, inputs, true });
	REEL_TRY(reel_recording_run(recording, &pass));
	REEL_EACH(input, inputs)
		reel_sched_losses_settle(&input->sched.losses);
	return NULL;
}

void reel_sched_inputs_want(const struct reel_sched_inputs *inputs, bool *kinds)
{
	REEL_EACH(input, inputs)
		REEL_EACH(event, &input->meta->events)
			kinds[(*event)->kind] |= reel_sched_use_of(&input->source, *event) != REEL_SCHED_UNUSED;
}

void reel_sched_inputs_prefetch_threads(const struct reel_sched_inputs *inputs, const struct reel_batch *batch,
					size_t first)
{
	enum { FEW_THREADS = 128 };
	const struct reel_record *records = batch->records.items;
	const struct reel_sched_input *input = &inputs->items[records[first].event->input];
	const struct reel_table *threads = &input->sched.threads;
	if (threads->count < FEW_THREADS)
		return;
	uint32_t tids[2 * REEL_SCHED_FORESIGHT];
	size_t count = 0;
	for (size_t i = first; i < REEL_MIN(first + REEL_SCHED_FORESIGHT, batch->records.count); i++) {
		if (i + REEL_SCHED_FORESIGHT < batch->records.count) {
			const struct reel_record *later = &records[i + REEL_SCHED_FORESIGHT];
			__builtin_prefetch(later->data);
			__builtin_prefetch(later->data + later->size - 1);
		}
		const struct reel_event *event = records[i].event;
		if (records[i].type != REEL_RECORD_SAMPLE || event->meta != input->meta ||
		    !reel_sched_use_of(&input->source, event))
			continue;
		const struct reel_sched_fields *fields = &input->source.readers.items[event->index].fields;
		tids[count++] =
			reel_sched_id(fields->next_pid ? fields->next_pid : fields->pid, reel_sample_raw(&records[i]));
		if (fields->next_pid)
			tids[count++] = reel_sample_tid(&records[i]);
	}
	for (size_t i = 0; i < count; i++)
		__builtin_prefetch(&threads->slots[reel_table_home(threads, tids[i])]);
	for (size_t i = 0; i < count; i++) {
		const char *thread = reel_table_get(threads, tids[i]);
		for (size_t line = 0; thread && line < 2; line++)
			__builtin_prefetch(thread + line * REEL_SCHED_ALIGNMENT, 1);
	}
}

void reel_sched_inputs_release(struct reel_sched_inputs *inputs)
{
	REEL_EACH(input, inputs) {
		reel_sched_release(&input->sched);
		reel_sched_source_release(&input->source);
	}
	reel_vec_release(inputs);
}
