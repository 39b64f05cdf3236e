#include "query/fired.h"

#include <ctype.h>

#include "format/facts.h"

/** A rule begins with its span's name. */
static const struct reel_event *span_of_rule(const struct reel_meta *meta, const char *rule)
{
	rule += strspn(rule, " \t");
	REEL_EACH(event, &meta->events) {
		if (reel_span_role(*event) != REEL_ROLE_SPAN)
			continue;
		size_t length = strlen(reel_span_name(*event));
		if (!strncmp(rule, reel_span_name(*event), length) &&
		    (rule[length] == '>' || isspace((unsigned char)rule[length])))
			return *event;
	}
	return NULL;
}

static struct reel_error *see_facts(void *context, struct reel_batch *batch)
{
	struct reel_fired *fired = context;
	struct reel_fact fact;
	REEL_EACH(record, &batch->records) {
		if (!reel_fact_decode(record, &fact) || fact.kind == REEL_FACT_MARK)
			continue;
		fired->has_trigger = true;
		const struct reel_event *event =
			fact.kind == REEL_FACT_SPAN ? span_of_rule(record->event->meta, fact.text) : NULL;
		if (!event)
			continue;
		bool differs = fired->event && (fired->time != record->key.time || fired->tid != fact.tid);
		*fired = (struct reel_fired){ event, record->key.time, fact.tid, true, fired->has_several || differs };
	}
	return NULL;
}

static struct reel_error *read_event(struct reel_recording *recording, const char *name, struct reel_stage stage)
{
	REEL_LOCAL_VEC(bool) kinds = { 0 };
	REEL_TRY_ALLOC(reel_vec_resize(&kinds, recording->kinds.count));
	bool has_samples = false;
	REEL_EACH(part, &recording->parts)
		for (size_t i = 0; i < part->totals.events.count && i < part->input->meta->events.count; i++)
			if (part->totals.events.items[i].samples &&
			    !strcmp(part->input->meta->events.items[i]->name, name))
				has_samples = kinds.items[part->input->meta->events.items[i]->kind] = true;
	struct reel_pass pass = { REEL_ORDER_TIME, .samples_only = true, .kinds = kinds.items,
				  .phase = "finding the trigger" };
	reel_pass_add(&pass, stage);
	return has_samples ? reel_recording_run(recording, &pass) : NULL;
}

struct reel_error *reel_fired_find(struct reel_recording *recording, struct reel_fired *fired)
{
	*fired = (struct reel_fired){ .tid = REEL_NO_ID };
	uint64_t first, last;
	REEL_TRY(reel_recording_bounds(recording, &first, &last)); // This ends streaming.
	REEL_TRY(reel_recording_scan(recording, REEL_ALL_TIME));
	return read_event(recording, REEL_TRIGGER_EVENT, (struct reel_stage){ see_facts, fired, true });
}

bool reel_fired_is(const struct reel_fired *fired, const struct reel_record *record, const struct reel_span *span)
{
	return record->event->kind == fired->event->kind && reel_sample_tid(record) == fired->tid &&
	       span->start < fired->time && fired->time <= span->end;
}

struct search {
	struct reel_fired fired;
	struct reel_range range;
};

static struct reel_error *see_spans(void *context, struct reel_batch *batch)
{
	struct search *search = context;
	struct reel_span span;
	REEL_EACH(record, &batch->records)
		if (reel_span_decode(record, &span) && reel_fired_is(&search->fired, record, &span) &&
		    span.end - span.start >= search->range.end - search->range.start)
			search->range = (struct reel_range){ span.start, span.end };
	return NULL;
}

struct reel_error *reel_fired_range(struct reel_recording *recording, struct reel_range *range)
{
	struct search search = { 0 };
	REEL_TRY(reel_fired_find(recording, &search.fired));
	if (search.fired.has_several)
		return reel_error_new(REEL_ERR_UNSUPPORTED,
				      "these snapshots were fired by different spans; give one of them");
	if (search.fired.event)
		REEL_TRY(read_event(recording, search.fired.event->name,
				    (struct reel_stage){ see_spans, &search, true }));
	if (!search.range.end)
		return reel_error_new(
			REEL_ERR_UNSUPPORTED,
			"no span fired this recording; 'perfreel info' shows its triggers and their times");
	*range = (struct reel_range){ search.range.start, reel_add_saturating(search.range.end, 1) };
	return NULL;
}
