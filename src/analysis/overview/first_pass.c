#include "analysis/overview/first_pass.h"

#include <pthread.h>

#include "analysis/rows.h"
#include "format/surroundings.h"

/** What one thread has seen. */
struct sighting {
	uint64_t first, last, samples, facts, untimed, lost;
	uint64_t last_other; // The time of the last record of the kernel's that is no sample.
	uint32_t cpus;
	struct reel_table pids; // To their samples.
};

struct found_fact {
	struct reel_fact fact;
	struct reel_key key;
};

struct scout {
	struct reel_first_pass *first_pass;
	const struct reel_query *query;
	bool selects_all;
	REEL_VEC(enum reel_row_role) roles; // By kind. REEL_ROW_WAKER stands for spans too.
	REEL_VEC(struct sighting) sightings;
	pthread_mutex_t lock; // Of the facts and their texts.
	REEL_VEC(struct found_fact) facts;
};

struct ranked {
	uint64_t pid, samples;
};

static void scout_release(struct scout *scout)
{
	REEL_EACH(sighting, &scout->sightings)
		reel_table_release(&sighting->pids);
	reel_vec_release(&scout->sightings);
	reel_vec_release(&scout->roles);
	reel_vec_release(&scout->facts);
}

static bool in_range(struct reel_range range, uint64_t time)
{
	return time >= range.start && (time < range.end || range.end == UINT64_MAX);
}

static inline void see_time(struct sighting *sighting, uint64_t time)
{
	if (REEL_LIKELY(reel_time_is_real(time))) {
		sighting->first = REEL_MIN(sighting->first, time);
		sighting->last = REEL_MAX(sighting->last, time);
	}
}

static inline void see_cpu(struct sighting *sighting, uint32_t cpu)
{
	if (cpu < REEL_MAX_CPUS)
		sighting->cpus = REEL_MAX(sighting->cpus, cpu + 1);
}

static bool keep_fact(struct scout *scout, const struct reel_record *record)
{
	struct found_fact found = { .key = record->key };
	if (!in_range(scout->query->range, record->key.time) || !reel_fact_decode(record, &found.fact))
		return true;
	struct reel_arena *texts = &scout->first_pass->texts;
	pthread_mutex_lock(&scout->lock);
	found.fact.text = reel_arena_string(texts, found.fact.text, strlen(found.fact.text));
	found.fact.detail = reel_arena_string(texts, found.fact.detail, strlen(found.fact.detail));
	bool ok = found.fact.text && found.fact.detail && reel_vec_push(&scout->facts, found);
	pthread_mutex_unlock(&scout->lock);
	return ok;
}

static void see_other(const struct scout *scout, struct sighting *sighting, const struct reel_record *record)
{
	if (record->type == REEL_RECORD_LOST && in_range(scout->query->range, record->key.time))
		sighting->lost = reel_add_saturating(sighting->lost, reel_lost_count(record));
	if (record->type < REEL_RECORD_KERNEL_END && !(reel_record_misc(record) & REEL_MISC_RESTATED)) {
		see_cpu(sighting, reel_record_origin(record).cpu);
		if (reel_time_is_real(record->key.time))
			sighting->last_other = REEL_MAX(sighting->last_other, record->key.time);
	}
	// Switch records make spans. Other records can lie far from the samples, as some recorders make their times up.
	if (scout->query->spans && (record->type == REEL_RECORD_SWITCH || record->type == REEL_RECORD_SWITCH_CPU_WIDE))
		see_time(sighting, record->key.time);
}

/** Returns whether it reaches into the range. */
static bool see_stored_span(struct sighting *sighting, const struct reel_record *record, struct reel_range range)
{
	struct reel_span span;
	if (!reel_span_decode(record, &span))
		return in_range(range, record->key.time);
	uint64_t from = reel_sub_saturating(span.until, reel_sample_period(record));
	if (from < span.until) {
		see_time(sighting, from);
		see_time(sighting, span.until - 1);
	}
	return span.until >= range.start && from < range.end;
}

static struct reel_error *look_at_batch(void *context, struct reel_batch *batch)
{
	struct scout *scout = context;
	// A copy, as the threads' sightings share cache lines. Its table is put back before any return.
	struct sighting seen = scout->sightings.items[batch->thread];
	union reel_value *tally = NULL;
	uint32_t tallied_pid = 0;
	bool ok = true;
	for (size_t i = 0; ok && i < batch->records.count; i++) {
		const struct reel_record *record = &batch->records.items[i];
		if (REEL_UNLIKELY(record->type != REEL_RECORD_SAMPLE)) {
			see_other(scout, &seen, record);
			continue;
		}
		see_time(&seen, record->key.time);
		see_cpu(&seen, reel_sample_cpu(record));
		enum reel_row_role role = scout->roles.items[record->event->kind];
		bool is_in_range = role == REEL_ROW_WAKER ? see_stored_span(&seen, record, scout->query->range) :
							    in_range(scout->query->range, record->key.time);
		bool is_selected =
			is_in_range && (scout->selects_all || reel_selector_keeps(scout->query->selector, record));
		if (REEL_UNLIKELY(role == REEL_ROW_FACT)) {
			seen.facts += is_selected;
			ok = keep_fact(scout, record);
			continue;
		}
		if (!is_selected)
			continue;
		seen.samples++;
		seen.untimed += !reel_time_is_real(record->key.time);
		if (!tally || tallied_pid != reel_sample_pid(record)) {
			tallied_pid = reel_sample_pid(record);
			tally = reel_table_find(&seen.pids, tallied_pid) ?: reel_table_put(&seen.pids, tallied_pid);
		}
		if ((ok = tally))
			tally->number++;
	}
	scout->sightings.items[batch->thread] = seen;
	return ok ? NULL : reel_error_nomem();
}

static int busiest_first(const void *left, const void *right)
{
	const struct ranked *a = left, *b = right;
	return a->samples != b->samples ? REEL_COMPARE(b->samples, a->samples) : REEL_COMPARE(a->pid, b->pid);
}

static bool add_samples(struct reel_table *pids, uint64_t pid, uint64_t samples)
{
	union reel_value *sum = reel_table_put(pids, pid);
	if (sum)
		sum->number = reel_add_saturating(sum->number, samples);
	return sum;
}

static struct reel_error *rank_processes(struct scout *scout)
{
	struct reel_table *ranks = &scout->first_pass->ranks;
	const struct reel_table_slot *slot;
	REEL_EACH(sighting, &scout->sightings)
		for (size_t position = 0; (slot = reel_table_next(&sighting->pids, &position));)
			REEL_TRY_ALLOC(add_samples(ranks, slot->key, slot->value.number));
	REEL_EACH(found, &scout->facts)
		if (found->fact.kind != REEL_FACT_MARK && found->fact.pid != REEL_NO_ID)
			REEL_TRY_ALLOC(add_samples(ranks, found->fact.pid, UINT64_MAX));
	REEL_LOCAL_VEC(struct ranked) order = { 0 };
	for (size_t position = 0; (slot = reel_table_next(ranks, &position));)
		REEL_TRY_ALLOC(reel_vec_push(&order, (struct ranked){ slot->key, slot->value.number }));
	reel_vec_sort(&order, busiest_first);
	for (size_t rank = 0; rank < order.count; rank++)
		reel_table_find(ranks, order.items[rank].pid)->number = rank;
	return NULL;
}

/** A cut can hold spans where it has no sample. */
static void see_cut(struct sighting *all, const struct reel_part *part)
{
	struct reel_surroundings cut;
	if (!reel_surroundings_decode(part->input->meta, &cut))
		return;
	if (cut.range.end != UINT64_MAX)
		all->last = REEL_MAX(all->last, all->last_other);
	uint64_t start = REEL_MAX(cut.range.start, cut.begin);
	uint64_t end = cut.after.size ? cut.range.end : REEL_MIN(cut.range.end, cut.end);
	if (start < end) {
		see_time(all, reel_time_shifted(start, part->shift));
		see_time(all, reel_time_shifted(end - 1, part->shift));
	}
}

static void sum_sightings(const struct scout *scout)
{
	struct reel_first_pass *first_pass = scout->first_pass;
	const struct reel_query *query = scout->query;
	struct sighting all = { .first = UINT64_MAX };
	REEL_EACH(sighting, &scout->sightings) {
		see_time(&all, sighting->first);
		see_time(&all, sighting->last);
		all.last_other = REEL_MAX(all.last_other, sighting->last_other);
		first_pass->cpus = REEL_MAX(first_pass->cpus, sighting->cpus);
		first_pass->samples += sighting->samples;
		first_pass->fact_samples += sighting->facts;
		first_pass->untimed += sighting->untimed;
		first_pass->lost = reel_add_saturating(first_pass->lost, sighting->lost);
	}
	// Open spans last until the last record, and a range that was asked for must have all of them.
	if (query->spans && query->range.end != UINT64_MAX)
		all.last = REEL_MAX(all.last, all.last_other);
	uint64_t unplaced = 0; // Losses that no record gives a time.
	REEL_EACH(part, &query->recording->parts) {
		struct reel_range covered = reel_part_coverage(part);
		see_time(&all, covered.start);
		see_time(&all, covered.end - 1);
		if (query->spans)
			see_cut(&all, part);
		unplaced = reel_add_saturating(unplaced, reel_totals_lost(&part->totals) - part->totals.lost_records);
	}
	if (!query->range.start && query->range.end == UINT64_MAX)
		first_pass->lost = reel_add_saturating(first_pass->lost, unplaced);
	first_pass->range.start = all.first <= all.last ? REEL_MAX(all.first, query->range.start) : query->range.start;
	first_pass->range.start = REEL_MIN(first_pass->range.start, REEL_FAKE_TIME);
	first_pass->range.end = REEL_MAX(first_pass->range.start + 1, REEL_MIN(all.last + 1, query->range.end));
}

static int by_start(const void *left, const void *right)
{
	const struct reel_range *a = left, *b = right;
	return REEL_COMPARE(a->start, b->start);
}

static struct reel_error *find_gaps(struct reel_first_pass *first_pass, const struct reel_recording *recording)
{
	REEL_LOCAL_VEC(struct reel_range) covered = { 0 };
	REEL_EACH(part, &recording->parts)
		if (reel_part_coverage(part).end)
			REEL_TRY_ALLOC(reel_vec_push(&covered, reel_part_coverage(part)));
	reel_vec_sort(&covered, by_start);
	struct reel_range whole = first_pass->range;
	uint64_t reached = 0;
	REEL_EACH(range, &covered) {
		uint64_t start = REEL_MAX(reached, whole.start), end = REEL_MIN(range->start, whole.end);
		if (reached && start < end)
			REEL_TRY_ALLOC(reel_vec_push(&first_pass->gaps,
						     (struct reel_range){ start - whole.start, end - whole.start }));
		reached = REEL_MAX(reached, range->end);
	}
	return NULL;
}

static int earliest_first(const void *left, const void *right)
{
	const struct found_fact *a = left, *b = right;
	return reel_key_before(b->key, a->key) - reel_key_before(a->key, b->key);
}

static struct reel_error *list_facts(struct scout *scout)
{
	reel_vec_sort(&scout->facts, earliest_first);
	for (size_t i = 0; i < scout->facts.count; i++) {
		const struct reel_fact *fact = &scout->facts.items[i].fact;
		// Snapshots that overlap hold the same marks.
		if (i && fact->time == scout->facts.items[i - 1].fact.time &&
		    !strcmp(fact->text, scout->facts.items[i - 1].fact.text))
			continue;
		REEL_TRY_ALLOC(reel_vec_push(&scout->first_pass->facts, *fact));
	}
	return NULL;
}

struct reel_error *reel_first_pass_take(struct reel_first_pass *first_pass, struct reel_query *query)
{
	struct reel_recording *recording = query->recording;
	REEL_LOCAL(scout) scout = { .first_pass = first_pass,
				    .query = query,
				    .selects_all = reel_selector_is_empty(query->selector),
				    .lock = PTHREAD_MUTEX_INITIALIZER };
	for (unsigned thread = 0; thread < recording->threads; thread++)
		REEL_TRY_ALLOC(reel_vec_push(&scout.sightings, (struct sighting){ .first = UINT64_MAX }));
	REEL_EACH(kind, &recording->kinds) {
		enum reel_row_role role = reel_span_role(*kind) != REEL_NOT_A_SPAN ? REEL_ROW_WAKER : REEL_ROW_SAMPLE;
		REEL_TRY_ALLOC(reel_vec_push(&scout.roles, reel_event_is_fact(*kind) ? REEL_ROW_FACT : role));
	}
	// A span can reach into the range from samples on either side of it.
	struct reel_pass pass = { .order = REEL_ORDER_ANY,
				  .range = query->spans ? REEL_ALL_TIME : query->range,
				  .as_stored = true,
				  .phase = "surveying" };
	if (query->overlap)
		reel_overlap_join(query->overlap, &pass);
	reel_pass_add(&pass, (struct reel_stage){ .run = look_at_batch, .context = &scout });
	REEL_TRY(reel_recording_run(recording, &pass));
	sum_sightings(&scout);
	REEL_TRY(find_gaps(first_pass, recording));
	REEL_TRY(rank_processes(&scout));
	return list_facts(&scout);
}

void reel_first_pass_release(struct reel_first_pass *first_pass)
{
	reel_table_release(&first_pass->ranks);
	reel_vec_release(&first_pass->facts);
	reel_vec_release(&first_pass->gaps);
	reel_arena_release(&first_pass->texts);
}
