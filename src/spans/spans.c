/* The span stage, as far as it is the same for recordings and for live recording. */
#include "spans/spans.h"
#include "format/wait_notes.h"

#include "spans/span_bind.h"
#include "spans/span_port.h"
#include "spans/span_set.h"

struct reel_error *reel_spans_new(const char *const *definitions, size_t count, const struct reel_span_options *options,
				  size_t port_count, struct reel_spans **spans)
{
	REEL_AUTO(reel_spans) made = calloc(1, sizeof *made);
	REEL_TRY_ALLOC(made && reel_vec_resize(&made->ports, port_count));
	if (options)
		made->options = *options;
	if (!made->options.max_open)
		made->options.max_open = REEL_SPAN_DEFAULT_MAX_OPEN;
	made->options.no_stacks |= made->options.keep_sources;
	made->output.range = REEL_ALL_TIME;
	REEL_TRY(reel_span_definitions_parse(definitions, count, &made->definitions));
	*spans = REEL_TAKE(made);
	return NULL;
}

void reel_spans_free(struct reel_spans *spans)
{
	if (!spans)
		return;
	for (size_t i = 0; i < spans->engines.count; i++)
		reel_span_engine_free(spans->engines.items[i]);
	reel_span_output_release(&spans->output);
	REEL_EACH(port, &spans->ports)
		reel_span_port_release(port);
	reel_vec_release(&spans->engines);
	reel_vec_release(&spans->ports);
	reel_vec_release(&spans->wanted);
	reel_vec_release(&spans->read);
	reel_vec_release(&spans->is_private);
	reel_outsiders_release(&spans->outsiders);
	reel_span_definitions_release(&spans->definitions);
	free(spans);
}

struct reel_error *reel_spans_add_engine(struct reel_spans *spans, struct reel_span_engine **engine)
{
	REEL_TRY_ALLOC(reel_vec_reserve(&spans->engines, spans->engines.count + 1));
	REEL_TRY(reel_span_engine_new(&spans->definitions, &spans->options, &spans->output, engine));
	spans->engines.items[spans->engines.count++] = *engine;
	return NULL;
}

static const char *text_of(const struct reel_span_definition *definition, const char *const *texts, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const char *name;
		size_t length = reel_span_definition_name(texts[i], &name);
		if (length == strlen(definition->name) && !memcmp(name, definition->name, length))
			return texts[i];
	}
	return definition->name;
}

static struct reel_error *bind_definition(struct reel_spans *spans, size_t index, const char *text)
{
	const struct reel_span_definition *definition = &spans->definitions.items[index];
	REEL_AUTO(reel_error) lack = NULL;
	size_t served = 0;
	bool lacks_stacks = false;
	REEL_EACH(port, &spans->ports) {
		REEL_AUTO(reel_error) error = reel_span_port_bind(port, &port->engine->rules.items[index]);
		if (error && error->code != REEL_ERR_UNSUPPORTED && !definition->is_reference)
			return reel_error_context(REEL_TAKE(error), "span %s", definition->name);
		served += !error;
		lacks_stacks |= !error && port->offcpu && port->offcpu->index == index &&
				!port->source.has_switch_samples && !reel_meta_find_event(port->meta, REEL_WAIT_EVENT);
		if (!lack)
			lack = REEL_TAKE(error);
	}
	if (lack && served)
		reel_note(spans->observer, "span %s is missing from %zu of the inputs: %s", definition->name,
			  spans->ports.count - served, lack->message);
	if (lacks_stacks && !spans->options.no_stacks)
		reel_note(spans->observer,
			  "without sched:sched_switch, offcpu has no stacks; record with --explain to get them");
	if (served || !lack)
		return NULL;
	if (definition->is_reference)
		return REEL_TAKE(lack);
	struct reel_error *error = reel_error_context(REEL_TAKE(lack), "span %s", definition->name);
	return spans->recording ? reel_span_suggest_recording(error, definition, text) : error;
}

struct reel_error *reel_spans_bind(struct reel_spans *spans, const char *const *texts, size_t count)
{
	for (size_t i = 0; i < spans->definitions.count; i++)
		REEL_TRY(bind_definition(spans, i, text_of(&spans->definitions.items[i], texts, count)));
	return NULL;
}

static struct reel_span_port *port_of(const struct reel_spans *spans, const struct reel_record *record)
{
	return &spans->ports.items[spans->recording ? record->event->input : 0];
}

static bool needs_every_hit(const struct reel_span_port *port, const struct reel_event *event)
{
	const struct reel_span_hook *hook = event->index < port->hooks.count ? port->hooks.items[event->index] : NULL;
	while (hook && !hook->needs_every_hit)
		hook = hook->next;
	return hook;
}

struct reel_error *reel_spans_find_losses(struct reel_spans *spans, const struct reel_batch *batch)
{
	for (size_t i = 0; i < batch->records.count; i++) {
		const struct reel_record *record = &batch->records.items[i];
		struct reel_span_port *port = port_of(spans, record);
		reel_batch_prefetch(batch, i);
		REEL_TRY(reel_sched_losses_see(&port->engine->sched.losses, record,
					       needs_every_hit(port, record->event)));
	}
	return NULL;
}

/** Looks as far ahead as a stream allows. A loss that began before this batch has spoiled spans that are gone. */
static struct reel_error *look_through(struct reel_spans *spans, const struct reel_batch *batch)
{
	struct reel_span_engine *engine = spans->engines.items[0];
	const struct reel_record *record = batch->records.items, *end = record + batch->records.count;
	while (record < end && !reel_record_tells_of_loss(record) &&
	       !(reel_attr_has(&record->event->attr, REEL_ATTR_FREQ) && record->event->tracepoint))
		record++;
	if (record == end)
		return NULL;
	reel_sched_drop_past_losses(&engine->sched);
	engine->sched.losses.floor = engine->sched.now.time;
	REEL_TRY(reel_spans_find_losses(spans, batch));
	reel_sched_losses_settle(&engine->sched.losses);
	return NULL;
}

/** Each engine writes its open spans at its own end, so that the output stays in order. Gives the next such time. */
static struct reel_error *finish_before(struct reel_spans *spans, uint64_t time, uint64_t *next)
{
	for (;;) {
		struct reel_span_engine *first = NULL;
		for (size_t i = 0; i < spans->engines.count; i++) {
			struct reel_span_engine *engine = spans->engines.items[i];
			if (!engine->is_finished && (!first || engine->finish_after < first->finish_after))
				first = engine;
		}
		*next = first ? first->finish_after : UINT64_MAX;
		if (!first || (*next >= time && time != UINT64_MAX))
			return NULL;
		REEL_TRY(reel_span_engine_advance(first, REEL_MIN(time, reel_add_saturating(*next, 1))));
		REEL_TRY(reel_span_engine_finish(first));
	}
}

struct reel_error *reel_spans_process(struct reel_spans *spans, struct reel_batch *batch, reel_span_keep_fn *keep)
{
	struct reel_span_output *output = &spans->output;
	output->batch = batch;
	output->records = &batch->spare;
	batch->spare.count = 0;
	if (spans->finds_losses_by_batch && batch->records.count)
		REEL_TRY(look_through(spans, batch));

	uint64_t next_finish = 0;
	for (size_t i = 0; i < batch->records.count; i++) {
		const struct reel_record *record = &batch->records.items[i];
		reel_batch_prefetch_payload(batch, i + 2 * REEL_SPAN_FORESIGHT);
		if (i % REEL_SPAN_FORESIGHT == 0)
			reel_span_engine_foresee(port_of(spans, record), record,
						 REEL_MIN(REEL_SPAN_FORESIGHT, batch->records.count - i));
		if (REEL_UNLIKELY(record->key.time > next_finish))
			REEL_TRY(finish_before(spans, record->key.time, &next_finish));
		REEL_TRY(reel_span_engine_see(port_of(spans, record), record));
		REEL_TRY(keep(spans, record));
	}
	if (batch->is_last)
		REEL_TRY(finish_before(spans, UINT64_MAX, &next_finish));
	REEL_TRY(reel_span_output_drain(output));
	if (output->first_held)
		batch->watermark = REEL_MIN(batch->watermark, output->first_held->record.key.time);

	struct reel_records consumed = batch->records;
	batch->records = batch->spare;
	batch->spare = consumed;
	return NULL;
}

size_t reel_spans_count(const struct reel_spans *spans)
{
	return spans->definitions.count;
}

struct reel_span_counts reel_spans_counts(const struct reel_spans *spans, size_t index)
{
	struct reel_span_counts sum = { .name = spans->definitions.items[index].name, .is_stored = true };
	REEL_EACH(port, &spans->ports)
		sum.is_stored &= !port->outlets.items[index].is_computed;
	for (size_t i = 0; i < spans->engines.count; i++) {
		const struct reel_span_counts *counts = &spans->engines.items[i]->rules.items[index].counts;
		sum.matched += counts->matched;
		sum.unmatched_starts += counts->unmatched_starts;
		sum.unmatched_ends += counts->unmatched_ends;
		sum.after_loss += counts->after_loss;
		sum.evicted += counts->evicted;
	}
	return sum;
}

bool reel_spans_computes(const struct reel_spans *spans, const struct reel_event *event)
{
	const struct reel_span_port *port = &spans->ports.items[spans->recording ? event->input : 0];
	REEL_EACH(outlet, &port->outlets)
		if (outlet->is_computed && (outlet->span == event || outlet->waker == event))
			return true;
	return false;
}

bool reel_spans_reads(const struct reel_spans *spans, const struct reel_event *event)
{
	const struct reel_span_port *port = &spans->ports.items[spans->recording ? event->input : 0];
	return event->index < port->hooks.count && port->hooks.items[event->index];
}

const struct reel_span_sources *reel_spans_sources(const struct reel_spans *spans, const struct reel_record *record)
{
	if (!spans->options.keep_sources || !reel_spans_computes(spans, record->event))
		return NULL;
	return (const struct reel_span_sources *)(const void *)record->data - 1;
}
