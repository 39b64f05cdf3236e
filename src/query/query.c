#include "query/query.h"

#include "format/surroundings.h"

void reel_query_free(struct reel_query *query)
{
	if (!query)
		return;
	reel_selector_free(query->selector);
	reel_spans_free(query->spans);
	reel_overlap_free(query->overlap);
	free(query);
}

/* A span that reaches into a range can start or be stored anywhere outside it. */
static bool has_spans(const struct reel_recording *recording, const struct reel_query_options *options)
{
	REEL_EACH(event, &recording->kinds)
		if (reel_span_role(*event))
			return true;
	return options->span_count;
}

struct reel_range reel_query_margins(const struct reel_query *query)
{
	enum { SHARE = 8 };
	struct reel_range range = query->range;
	uint64_t margin = !range.start || range.end >= REEL_FAKE_TIME ? REEL_MS(10) : (range.end - range.start) / SHARE;
	return (struct reel_range){ reel_sub_saturating(range.start, margin), reel_add_saturating(range.end, margin) };
}

struct reel_error *reel_query_open(struct reel_recording *recording, const struct reel_query_options *options,
				   struct reel_query **out)
{
	static const struct reel_selection everything;
	static const struct reel_span_options usual;
	const struct reel_selection *selection = options->selection ? options->selection : &everything;
	REEL_AUTO(reel_query) query = calloc(1, sizeof *query);
	REEL_TRY_ALLOC(query);
	query->recording = recording;
	// A pipe can declare events late, and ends with its coverage. For other inputs, mistakes are found before the
	// scan.
	REEL_EACH(part, &recording->parts)
		if (part->input->form == REEL_FORM_PIPE)
			REEL_TRY(reel_recording_scan(recording, REEL_ALL_TIME));
	REEL_TRY(reel_spans_for_recording(recording, options->spans, options->span_count,
					  options->span_options ? options->span_options : &usual, &query->spans));
	REEL_TRY(reel_selector_new(selection, recording, &query->selector));
	REEL_TRY(reel_overlap_new(recording, &query->overlap));
	recording->is_for_sums =
		options->for_sums && !query->spans && !query->overlap && !reel_recording_reads_counters(recording);
	size_t kind_count = recording->kinds.count;
	REEL_TRY(reel_selection_range(selection, recording, &query->range));
	bool has_margins = options->for_cut && reel_surroundings_matter(recording->parts.items->input->meta);
	struct reel_range needed = has_margins ? reel_query_margins(query) : query->range;
	// A condition can name frames, and those names outlive the query.
	recording->reads_once = options->may_read_once && recording->is_for_sums && !selection->time &&
				!selection->where && reel_recording_can_read_once(recording);
	if (!recording->reads_once)
		REEL_TRY(reel_recording_scan(recording, has_spans(recording, options) ? REEL_ALL_TIME : needed));
	if (recording->kinds.count != kind_count) {
		reel_selector_free(REEL_TAKE(query->selector));
		REEL_TRY(reel_selector_new(selection, recording, &query->selector));
	}
	*out = REEL_TAKE(query);
	return NULL;
}

struct filter {
	const struct reel_selector *selector; // NULL if it keeps everything.
	struct reel_range range;
	const bool *kinds;
	bool samples_only;
};

static bool filter_keeps(const struct filter *filter, const struct reel_record *record)
{
	if (record->key.time < filter->range.start || record->key.time >= filter->range.end)
		return false;
	if (record->type == REEL_RECORD_SAMPLE ? filter->kinds && !filter->kinds[record->event->kind] :
						 filter->samples_only)
		return false;
	return !filter->selector || reel_selector_keeps(filter->selector, record);
}

static struct reel_error *filter_batch(void *context, struct reel_batch *batch)
{
	const struct filter *filter = context;
	size_t kept = 0;
	for (size_t i = 0; i < batch->records.count; i++) {
		if (filter->selector)
			reel_batch_prefetch(batch, i);
		if (filter_keeps(filter, &batch->records.items[i]))
			batch->records.items[kept++] = batch->records.items[i];
	}
	batch->records.count = kept;
	return NULL;
}

struct reel_error *reel_query_run(struct reel_query *query, const struct reel_pass *wanted)
{
	struct reel_pass pass = *wanted;
	struct reel_range asked = wanted->range.end ? wanted->range : REEL_ALL_TIME;
	pass.stage_count = 0;
	pass.range.end = REEL_MIN(asked.end, query->range.end);
	pass.range.start = REEL_MAX(asked.start, query->range.start);

	REEL_LOCAL_VEC(bool) kinds = { 0 };
	const bool *selected = reel_selector_kinds(query->selector);
	if (selected) {
		REEL_TRY_ALLOC(reel_vec_resize(&kinds, query->recording->kinds.count));
		for (size_t kind = 0; kind < kinds.count; kind++)
			kinds.items[kind] = selected[kind] && (!wanted->kinds || wanted->kinds[kind]);
		pass.kinds = kinds.items;
	}
	struct filter filter = { reel_selector_is_empty(query->selector) ? NULL : query->selector, pass.range,
				 pass.kinds, pass.samples_only };

	// The span stage must find the pass without stages, yet come after the one that drops repeats.
	if (query->spans)
		REEL_TRY(reel_spans_join(query->spans, &pass));
	if (query->overlap) {
		struct reel_pass spans = pass;
		pass.stage_count = 0;
		reel_overlap_join(query->overlap, &pass);
		for (size_t i = 0; i < spans.stage_count; i++)
			reel_pass_add(&pass, spans.stages[i]);
	}
	if (filter.selector || pass.stage_count)
		reel_pass_add(&pass, (struct reel_stage){ filter_batch, &filter, false });
	for (size_t i = 0; i < wanted->stage_count; i++)
		reel_pass_add(&pass, wanted->stages[i]);
	return reel_recording_run(query->recording, &pass);
}
