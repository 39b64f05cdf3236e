#include "analysis/summary.h"

#include <pthread.h>

#include "format/task_records.h"

struct counting {
	struct reel_summary *summary; // Borrowed.
	size_t input_count;
	REEL_VEC(struct reel_totals) totals; // For each thread, one for each input.
	REEL_VEC(bool) fact_kinds;
	pthread_mutex_t facts_lock;
};

static void release_totals(struct reel_totals *totals)
{
	reel_vec_release(&totals->events);
	reel_vec_release(&totals->cpus);
}

static void counting_release(struct counting *counting)
{
	REEL_EACH(totals, &counting->totals)
		release_totals(totals);
	reel_vec_release(&counting->totals);
	reel_vec_release(&counting->fact_kinds);
}

void reel_summary_release(struct reel_summary *summary)
{
	release_totals(&summary->totals);
	reel_vec_release(&summary->facts);
	reel_arena_release(&summary->arena);
}

bool reel_recording_is_complete(const struct reel_recording *recording)
{
	REEL_EACH(part, &recording->parts)
		if (part->input->is_unfinished || part->input->damage_count || part->totals.orphan_records)
			return false;
	return true;
}

/** Adds one input's totals, or a thread's share of them. */
static struct reel_error *add_totals(struct reel_totals *sum, const struct reel_totals *more,
				     const struct reel_meta *meta)
{
	reel_tally_merge(&sum->all, &more->all);
	for (size_t i = 0; i < more->events.count; i++)
		reel_tally_merge(&sum->events.items[meta->events.items[i]->kind], &more->events.items[i]);
	REEL_TRY_ALLOC(reel_vec_resize(&sum->cpus, REEL_MAX(sum->cpus.count, more->cpus.count)));
	for (size_t i = 0; i < more->cpus.count; i++) {
		reel_tally_merge(&sum->cpus.items[i].tally, &more->cpus.items[i].tally);
		sum->cpus.items[i].lost += more->cpus.items[i].lost;
		sum->cpus.items[i].throttles += more->cpus.items[i].throttles;
	}
	for (size_t type = 0; type < REEL_COUNT(sum->records); type++)
		sum->records[type] += more->records[type];
	sum->unknown_records += more->unknown_records;
	return NULL;
}

/** NULL for a record that names no CPU, and when memory runs out. */
static struct reel_cpu_tally *cpu_tally(struct reel_totals *totals, uint32_t cpu, bool *has_memory)
{
	if (cpu >= totals->cpus.count && cpu < REEL_MAX_CPUS)
		*has_memory &= reel_vec_resize(&totals->cpus, cpu + 1);
	return cpu < totals->cpus.count ? &totals->cpus.items[cpu] : NULL;
}

static void count_sample(struct reel_totals *totals, const struct reel_record *record, bool *has_memory)
{
	uint64_t time = record->event->layout.time && record->key.time < REEL_FAKE_TIME ? record->key.time : 0;
	struct reel_tally one = { 1, reel_sample_period(record), time, time };
	reel_tally_merge(&totals->all, &one);
	reel_tally_merge(&totals->events.items[record->event->index], &one);
	struct reel_cpu_tally *cpu = cpu_tally(totals, reel_sample_cpu(record), has_memory);
	if (cpu)
		reel_tally_merge(&cpu->tally, &one);
}

static void count_other(struct reel_totals *totals, const struct reel_record *record, bool *has_memory)
{
	if (record->type == REEL_RECORD_LOST_SAMPLES && !(reel_record_misc(record) & REEL_MISC_LOST_BY_FILTER))
		totals->lost_samples += reel_lost_count(record);
	if (record->type != REEL_RECORD_LOST && record->type != REEL_RECORD_THROTTLE)
		return;
	uint64_t lost = record->type == REEL_RECORD_LOST ? reel_lost_count(record) : 0;
	totals->lost_records += lost;
	struct reel_cpu_tally *cpu = cpu_tally(totals, reel_record_origin(record).cpu, has_memory);
	if (cpu) {
		cpu->lost += lost;
		cpu->throttles += record->type == REEL_RECORD_THROTTLE;
	}
}

static struct reel_error *count_batch(void *context, struct reel_batch *batch)
{
	struct counting *counting = context;
	bool has_memory = true;
	REEL_EACH(record, &batch->records) {
		struct reel_totals *totals =
			&counting->totals.items[batch->thread * counting->input_count + record->event->input];
		if (record->type == REEL_RECORD_SAMPLE)
			count_sample(totals, record, &has_memory);
		else
			count_other(totals, record, &has_memory);
		if (record->type == REEL_RECORD_SAMPLE || reel_record_type_name(record->type))
			totals->records[record->type]++;
		else
			totals->unknown_records++;
	}
	REEL_TRY_ALLOC(has_memory);
	return NULL;
}

static bool keep_fact(struct reel_summary *summary, struct reel_fact fact, struct reel_key key)
{
	fact.time = key.time;
	fact.text = reel_arena_string(&summary->arena, fact.text, strlen(fact.text));
	fact.detail = reel_arena_string(&summary->arena, fact.detail, strlen(fact.detail));
	return fact.text && fact.detail && reel_vec_push(&summary->facts, (struct reel_stored_fact){ fact, key });
}

static struct reel_error *collect_facts(void *context, struct reel_batch *batch)
{
	struct counting *counting = context;
	REEL_EACH(record, &batch->records) {
		struct reel_fact fact;
		if (!counting->fact_kinds.items[record->event->kind] || !reel_fact_decode(record, &fact))
			continue;
		pthread_mutex_lock(&counting->facts_lock);
		bool is_kept = keep_fact(counting->summary, fact, record->key);
		pthread_mutex_unlock(&counting->facts_lock);
		REEL_TRY_ALLOC(is_kept);
	}
	return NULL;
}

static int compare_facts(const void *a, const void *b)
{
	struct reel_key first = ((const struct reel_stored_fact *)a)->key;
	struct reel_key second = ((const struct reel_stored_fact *)b)->key;
	return reel_key_before(second, first) - reel_key_before(first, second);
}

static struct reel_error *count_again(struct reel_query *query, struct counting *counting)
{
	const struct reel_recording *recording = query->recording;
	struct reel_summary *summary = counting->summary;
	size_t inputs = counting->input_count;
	REEL_TRY_ALLOC(reel_vec_resize(&counting->totals, recording->threads * inputs));
	for (size_t i = 0; i < counting->totals.count; i++)
		REEL_TRY_ALLOC(reel_vec_resize(&counting->totals.items[i].events,
					       recording->parts.items[i % inputs].input->meta->events.count));
	struct reel_pass pass = { .phase = "counting" };
	reel_pass_add(&pass, (struct reel_stage){ .run = count_batch, .context = counting });
	reel_pass_add(&pass, (struct reel_stage){ .run = collect_facts, .context = counting });
	REEL_TRY(reel_query_run(query, &pass));

	for (size_t input = 0; input < inputs; input++) {
		struct reel_totals losses = { 0 };
		for (size_t i = input; i < counting->totals.count; i += inputs) {
			const struct reel_totals *share = &counting->totals.items[i];
			REEL_TRY(add_totals(&summary->totals, share, recording->parts.items[input].input->meta));
			losses.lost_records += share->lost_records;
			losses.lost_samples += share->lost_samples;
		}
		// LOST_SAMPLES repeats all of a recording's losses at its end. Only what no LOST placed in time is new.
		uint64_t placed = recording->parts.items[input].totals.lost_records;
		summary->lost += losses.lost_records + reel_sub_saturating(losses.lost_samples, placed);
	}
	return NULL;
}

static struct reel_error *take_from_scan(struct reel_query *query, struct counting *counting)
{
	const struct reel_part *part = &query->recording->parts.items[0];
	struct reel_summary *summary = counting->summary;
	REEL_TRY(reel_recording_scan(query->recording, REEL_ALL_TIME));
	REEL_TRY(add_totals(&summary->totals, &part->totals, part->input->meta));
	summary->lost = reel_totals_lost(&part->totals);

	bool has_facts = false;
	for (size_t kind = 0; kind < counting->fact_kinds.count; kind++)
		has_facts |= counting->fact_kinds.items[kind] && summary->totals.events.items[kind].samples;
	struct reel_pass pass = { .samples_only = true, .kinds = counting->fact_kinds.items, .phase = "finding marks" };
	reel_pass_add(&pass, (struct reel_stage){ .run = collect_facts, .context = counting });
	return has_facts ? reel_recording_run(query->recording, &pass) : NULL;
}

struct reel_error *reel_summary_make(struct reel_query *query, struct reel_summary *summary)
{
	const struct reel_recording *recording = query->recording;
	REEL_LOCAL(counting) counting = { .summary = summary,
					  .input_count = recording->parts.count,
					  .facts_lock = PTHREAD_MUTEX_INITIALIZER };
	REEL_TRY_ALLOC(reel_vec_resize(&summary->totals.events, recording->kinds.count));
	REEL_TRY_ALLOC(reel_vec_resize(&counting.fact_kinds, recording->kinds.count));
	for (size_t kind = 0; kind < recording->kinds.count; kind++)
		counting.fact_kinds.items[kind] = reel_event_is_fact(recording->kinds.items[kind]);
	summary->is_selected =
		!reel_selector_is_empty(query->selector) || query->range.start || query->range.end != UINT64_MAX;
	// Several inputs can overlap, and a pass gives what they share only once.
	bool needs_pass = summary->is_selected || recording->parts.count > 1;
	REEL_TRY(needs_pass ? count_again(query, &counting) : take_from_scan(query, &counting));
	REEL_EACH(part, &recording->parts)
		summary->totals.orphan_records += part->totals.orphan_records;
	reel_vec_sort(&summary->facts, compare_facts);
	return NULL;
}
