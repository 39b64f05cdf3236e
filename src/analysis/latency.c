#include "analysis/latency.h"

#include "analysis/latency_keys.h"
#include "base/hash.h"
#include "format/unmatched_notes.h"

enum {
	MAX_GROUPS = 200000,
	EXACT_TOTALS = 1 << 20,
};

/** What is known of a stored span that an edge or a change of maps has cut into pieces. */
struct pieces {
	bool has_ended;
	bool has_case;
	uint64_t weight;
	struct reel_latency_case latest;
};

struct summing {
	struct reel_query *query; // Borrowed, as are the next two.
	const struct reel_latency_options *options;
	struct reel_latency *latency;
	REEL_VEC(struct reel_latency_table *) by_kind;
	struct reel_buffer key;
};

static void summing_release(struct summing *summing)
{
	reel_vec_release(&summing->by_kind);
	reel_buffer_release(&summing->key);
}

struct reel_error *reel_latency_prepare(const struct reel_latency_options *options,
					const struct reel_selection *selection, struct reel_span_options *spans)
{
	REEL_AUTO(reel_latency_keys) keys = NULL;
	REEL_TRY(reel_latency_keys_parse(options->by, &keys));
	spans->no_stacks = true;
	spans->keep_sources = reel_latency_keys_use_fields(keys);
	spans->no_wakers = !spans->keep_sources && !selection->where; // They would double the records to be sorted.
	return NULL;
}

static void release_case(struct reel_latency_case *item)
{
	free(item->comm);
	free(item->details);
	item->comm = item->details = NULL;
}

/** Ties are settled by content, since stored spans come in no fixed order. */
static bool is_worse(const struct reel_latency_case *a, const struct reel_latency_case *b)
{
	if (a->duration != b->duration)
		return a->duration > b->duration;
	return a->start != b->start ? a->start < b->start : a->tid < b->tid;
}

static bool belongs(const struct reel_latency_cases *cases, size_t limit, const struct reel_latency_case *item)
{
	return cases->count < limit || (cases->count && is_worse(item, reel_vec_last(cases)));
}

/** Takes over the item's strings. */
static struct reel_error *insert_case(struct reel_latency_cases *cases, size_t limit, struct reel_latency_case *item)
{
	if (cases->count == limit)
		release_case(&cases->items[--cases->count]);
	if (!reel_vec_reserve(cases, cases->count + 1)) {
		release_case(item);
		return reel_error_nomem();
	}
	size_t at = cases->count++;
	for (; at && is_worse(item, &cases->items[at - 1]); at--)
		cases->items[at] = cases->items[at - 1];
	cases->items[at] = *item;
	item->comm = item->details = NULL;
	return NULL;
}

static struct reel_latency_case case_of(const struct reel_record *record, const struct reel_span *span)
{
	return (struct reel_latency_case){
		.start = span->start,
		.duration = span->end - span->start,
		.pid = reel_sample_pid(record),
		.tid = reel_sample_tid(record),
		.cpu = reel_sample_cpu(record),
		.open_start = span->open_start,
		.open_end = span->open_end,
	};
}

static struct reel_error *name_case(const struct summing *summing, const struct reel_record *record,
				    struct reel_latency_case *item)
{
	struct reel_task task;
	REEL_LOCAL(reel_buffer) details = { 0 };
	reel_tasks_find(reel_recording_tasks(summing->query->recording, record), item->pid, item->tid, record->key,
			&task);
	reel_span_print_details(record, &details);
	item->comm = task.comm ? strdup(task.comm) : NULL;
	item->details = strdup(reel_buffer_string(&details));
	if (item->details && !details.failed && (item->comm || !task.comm))
		return NULL;
	release_case(item);
	return reel_error_nomem();
}

static struct reel_error *offer_case(const struct summing *summing, struct reel_latency_cases *cases,
				     const struct reel_record *record, const struct reel_span *span)
{
	if (REEL_LIKELY(cases->count == summing->options->worst &&
			(!cases->count || span->end - span->start < reel_vec_last(cases)->duration)))
		return NULL;
	struct reel_latency_case item = case_of(record, span);
	if (!belongs(cases, summing->options->worst, &item))
		return NULL;
	REEL_TRY(name_case(summing, record, &item));
	return insert_case(cases, summing->options->worst, &item);
}

static bool add_to_group(struct reel_latency_group *group, const struct reel_span *span)
{
	uint64_t duration = span->end - span->start;
	const struct reel_histogram *durations = &group->durations;
	if (!durations->count || duration > durations->max ||
	    (duration == durations->max && span->start < group->max_start))
		group->max_start = span->start;
	return reel_histogram_add(&group->durations, duration);
}

static struct reel_error *add_by_key(struct summing *summing, struct reel_latency_table *table,
				     const struct reel_record *record, const struct reel_span *span)
{
	const struct reel_query *query = summing->query;
	const struct reel_subject subject = { record, reel_recording_tasks(query->recording, record), NULL };
	struct reel_buffer *key = &summing->key;
	key->size = 0;
	reel_latency_key_encode(summing->latency->keys, &subject, reel_spans_sources(query->spans, record), key);
	REEL_TRY(reel_buffer_check(key));
	if (table->groups.count >= MAX_GROUPS &&
	    reel_intern_find(&table->keys, key->data, key->size) == REEL_INTERN_NONE)
		key->size = 0;
	uint32_t number = reel_intern_add(&table->keys, key->data, key->size);
	REEL_TRY_ALLOC(number != REEL_INTERN_NONE);
	if (number == table->groups.count) {
		struct reel_bytes stored = { (const uint8_t *)reel_intern_text(&table->keys, number), key->size };
		REEL_TRY_ALLOC(reel_vec_push(&table->groups, (struct reel_latency_group){ .key = stored }));
	}
	REEL_TRY_ALLOC(add_to_group(&table->groups.items[number], span));
	return NULL;
}

/** A piece that is open at its end is an open span only if no later piece ends it. */
static struct reel_error *add_piece(const struct summing *summing, struct reel_latency_table *table,
				    const struct reel_record *record, const struct reel_span *span)
{
	const uint64_t identity[] = { span->start, span->key[0], span->key[1] };
	union reel_value *slot = reel_table_put(&table->pieces, reel_hash_bytes(identity, sizeof identity));
	REEL_TRY_ALLOC(slot && (slot->pointer || (slot->pointer = calloc(1, sizeof(struct pieces)))));
	struct pieces *pieces = slot->pointer;
	pieces->has_ended |= !span->open_end;
	pieces->weight += reel_sample_period(record);
	if (!span->open_end || (pieces->has_case && pieces->latest.duration >= span->end - span->start))
		return NULL;
	release_case(&pieces->latest);
	pieces->latest = case_of(record, span);
	pieces->has_case = true;
	return name_case(summing, record, &pieces->latest);
}

static struct reel_error *settle_pieces(const struct summing *summing, struct reel_latency_table *table)
{
	size_t position = 0, limit = summing->options->worst;
	for (const struct reel_table_slot *slot; (slot = reel_table_next(&table->pieces, &position));) {
		struct pieces *pieces = slot->value.pointer;
		if (pieces->has_ended)
			continue;
		table->open_at_end++;
		table->open_ns += pieces->weight;
		if (belongs(&table->worst_open, limit, &pieces->latest))
			REEL_TRY(insert_case(&table->worst_open, limit, &pieces->latest));
	}
	return NULL;
}

static struct reel_error *add_span(struct summing *summing, struct reel_latency_table *table,
				   const struct reel_record *record)
{
	struct reel_span span;
	if (!reel_span_decode(record, &span))
		return NULL;
	if (REEL_UNLIKELY(span.open_end || reel_sample_period(record) < span.end - span.start))
		REEL_TRY(add_piece(summing, table, record, &span));
	if (REEL_UNLIKELY(span.open_start && !span.open_end)) {
		table->open_at_start++;
		table->open_ns += reel_sample_period(record);
		return offer_case(summing, &table->worst_open, record, &span);
	}
	if (!reel_span_is_complete(&span))
		return NULL;
	REEL_TRY_ALLOC(add_to_group(&table->all, &span));
	if (reel_latency_keys_count(summing->latency->keys))
		REEL_TRY(add_by_key(summing, table, record, &span));
	return offer_case(summing, &table->worst, record, &span);
}

static void add_unmatched(struct reel_latency *latency, const struct reel_record *record)
{
	struct reel_unmatched_note note;
	if (!reel_unmatched_note_decode(record, &note))
		return;
	REEL_EACH(table, &latency->tables) {
		if (strcmp(table->name, note.name) != 0)
			continue;
		table->unmatched_starts = reel_add_saturating(table->unmatched_starts, note.starts);
		table->unmatched_ends = reel_add_saturating(table->unmatched_ends, note.ends);
	}
}

static struct reel_error *add_batch(void *context, struct reel_batch *batch)
{
	struct summing *summing = context;
	for (size_t i = 0; i < batch->records.count; i++) {
		const struct reel_record *record = &batch->records.items[i];
		reel_batch_prefetch(batch, i);
		struct reel_latency_table *table = summing->by_kind.items[record->event->kind];
		if (REEL_LIKELY(table))
			REEL_TRY(add_span(summing, table, record));
		else
			add_unmatched(summing->latency, record);
	}
	return NULL;
}

static struct reel_error *make_tables(struct summing *summing, bool *kinds)
{
	const struct reel_query *query = summing->query;
	REEL_TRY_ALLOC(reel_vec_resize(&summing->latency->tables, reel_spans_count(query->spans)));
	for (size_t i = 0; i < summing->latency->tables.count; i++) {
		struct reel_latency_table *table = &summing->latency->tables.items[i];
		table->name = reel_spans_counts(query->spans, i).name;
		table->all.durations.exact_limit = EXACT_TOTALS;
		for (size_t kind = 0; kind < query->recording->kinds.count; kind++) {
			const struct reel_event *event = query->recording->kinds.items[kind];
			kinds[kind] |= reel_event_is_unmatched_note(event);
			if (reel_span_role(event) == REEL_ROLE_SPAN && !strcmp(reel_span_name(event), table->name)) {
				summing->by_kind.items[kind] = table;
				kinds[kind] = true;
			}
		}
	}
	return NULL;
}

struct reel_error *reel_latency_compute(struct reel_query *query, const struct reel_latency_options *options,
					struct reel_latency *latency)
{
	REEL_TRY(reel_latency_keys_parse(options->by, &latency->keys));
	REEL_TRY(reel_latency_keys_bind(latency->keys, query->recording, query->spans));
	REEL_LOCAL(summing) summing = { .query = query, .options = options, .latency = latency };
	REEL_LOCAL_VEC(bool) kinds = { 0 };
	REEL_TRY_ALLOC(reel_vec_resize(&kinds, query->recording->kinds.count) &&
		       reel_vec_resize(&summing.by_kind, kinds.count));
	REEL_TRY(make_tables(&summing, kinds.items));

	struct reel_pass pass = { .samples_only = true, .kinds = kinds.items, .phase = "pairing events" };
	reel_pass_add(&pass, (struct reel_stage){ add_batch, &summing, true });
	REEL_TRY(reel_query_run(query, &pass));
	for (size_t i = 0; i < latency->tables.count; i++) {
		struct reel_latency_table *table = &latency->tables.items[i];
		struct reel_span_counts counts = reel_spans_counts(query->spans, i);
		REEL_TRY(settle_pieces(&summing, table));
		table->is_stored = counts.is_stored;
		table->unmatched_starts =
			counts.is_stored ? table->unmatched_starts + table->open_at_end : counts.unmatched_starts;
		table->unmatched_ends =
			counts.is_stored ? table->unmatched_ends + table->open_at_start : counts.unmatched_ends;
	}
	return NULL;
}

static void release_cases(struct reel_latency_cases *cases)
{
	REEL_EACH(item, cases)
		release_case(item);
	reel_vec_release(cases);
}

static void release_table(struct reel_latency_table *table)
{
	reel_histogram_release(&table->all.durations);
	REEL_EACH(group, &table->groups)
		reel_histogram_release(&group->durations);
	reel_vec_release(&table->groups);
	release_cases(&table->worst);
	release_cases(&table->worst_open);
	reel_intern_release(&table->keys);
	REEL_EACH_ENTRY(slot, &table->pieces) {
		struct pieces *pieces = slot->value.pointer;
		if (pieces)
			release_case(&pieces->latest);
		free(pieces);
	}
	reel_table_release(&table->pieces);
}

void reel_latency_release(struct reel_latency *latency)
{
	REEL_EACH(table, &latency->tables)
		release_table(table);
	reel_vec_release(&latency->tables);
	reel_latency_keys_free(latency->keys);
}
