#include "api/api_common.h"
#include "api/batch_iterator.h"
#include "format/counters.h"
#include "format/tracing.h"
#include "symbols/resolver.h"
#include "symbols/stack_names.h"

struct perfreel_reader {
	struct reel_observer observer;
	struct reel_arena options;	  // Copies of the caller's strings.
	struct reel_recording *recording; // These four are owned.
	struct reel_query *query;
	struct reel_symbols *symbols;
	struct reel_stack_namer *namer; // Owned.
	struct reel_resolver *resolver;
	struct reel_batch_iterator iterator;

	const struct reel_batch *batch; // Borrowed from the iterator.
	size_t next_record, next_counter;
	const struct reel_record *record; // The current sample's, or NULL.
	struct perfreel_sample sample;
	const struct perfreel_frame *frames; // In `answers`; NULL until they are asked for.
	size_t depth;
	struct reel_arena answers; // About the current sample.
	bool has_ended, ran_out_of_memory;
};

void perfreel_reader_close(struct perfreel_reader *reader)
{
	if (!reader)
		return;
	reel_batch_iterator_release(&reader->iterator);
	reel_resolver_free(reader->resolver);
	reel_symbols_free(reader->symbols);
	reel_query_free(reader->query);
	reel_stack_namer_free(reader->namer);
	reel_recording_free(reader->recording);
	reel_arena_release(&reader->answers);
	reel_arena_release(&reader->options);
	free(reader);
}

static struct reel_error *open_reader(struct perfreel_reader *reader, const char *path,
				      const struct perfreel_reader_options *given)
{
	struct perfreel_reader_options options;
	REEL_TRY(reel_api_copy_sized(&options, sizeof options, given));
	const char **strings[] = { &options.time, &options.events, &options.where, &options.span, &options.symfs };
	for (size_t i = 0; i < REEL_COUNT(strings); i++)
		REEL_TRY_ALLOC(!*strings[i] ||
			       (*strings[i] = reel_arena_string(&reader->options, *strings[i], strlen(*strings[i]))));
	reader->observer = (struct reel_observer){ .note = options.note, .context = options.context };

	const struct reel_recording_options opening = { .input.observer = &reader->observer,
							.threads = REEL_MIN(options.threads, UINT16_MAX) };
	const struct reel_selection selection = { .time = options.time,
						  .event = options.events,
						  .where = options.where };
	const struct reel_query_options query = { .selection = &selection,
						  .spans = &options.span,
						  .span_count = options.span != NULL };
	REEL_TRY(reel_recording_open(&path, 1, &opening, &reader->recording));
	const struct reel_symbol_options naming = { .symfs = options.symfs };
	REEL_TRY_ALLOC(reader->namer = reel_stack_namer_new(&naming, 0));
	REEL_EACH(part, &reader->recording->parts)
		part->input->meta->namer = reader->namer;
	REEL_TRY(reel_query_open(reader->recording, &query, &reader->query));
	REEL_TRY(reel_symbols_new(&naming, &reader->observer, &reader->symbols));
	REEL_TRY_ALLOC(reader->resolver = reel_resolver_new(reader->symbols));
	return reel_batch_iterator_start(&reader->iterator, reader->query);
}

struct perfreel_error *perfreel_reader_open(const char *path, const struct perfreel_reader_options *options,
					    struct perfreel_reader **reader)
{
	*reader = calloc(1, sizeof **reader);
	struct reel_error *error = *reader ? open_reader(*reader, path, options) : reel_error_nomem();
	if (error)
		perfreel_reader_close(REEL_TAKE(*reader));
	return reel_api_error(error);
}

/* A record with counter values stands for one sample of each counter that moved. False when it has no more. */
static bool next_of_record(struct perfreel_reader *reader)
{
	const struct reel_record *record = reader->record;
	size_t count = reel_sample_counter_count(record);
	struct reel_counter counter = { record->event, 0, reel_sample_period(record) };
	do {
		if (reader->next_counter++ >= REEL_MAX(count, 1))
			return false;
		counter = count ? reel_sample_counter(record, reader->next_counter - 1) : counter;
	} while (count && (!counter.value || !reel_selector_wants(reader->query->selector, counter.event)));

	const char *comm;
	const struct reel_function *function = reel_resolver_function(
		reader->resolver, reel_recording_tasks(reader->recording, record), record, &comm);
	reader->sample = (struct perfreel_sample){
		.event = counter.event->name,
		.time = record->key.time,
		.period = counter.value,
		.ip = reel_sample_ip(record),
		.comm = comm ? comm : "[unknown]",
		.dso = function->dso->name,
		.symbol = function->name,
		.pid = reel_sample_pid(record),
		.tid = reel_sample_tid(record),
		.cpu = reel_sample_cpu(record),
	};
	return true;
}

static struct reel_error *advance(struct perfreel_reader *reader)
{
	REEL_TRY_ALLOC(!reader->ran_out_of_memory);
	while (!reader->has_ended && !(reader->record && next_of_record(reader))) {
		reader->record = NULL;
		if (reader->batch && reader->next_record < reader->batch->records.count) {
			reader->record = &reader->batch->records.items[reader->next_record++];
			reader->next_counter = 0;
			continue;
		}
		reader->next_record = 0;
		REEL_TRY(reel_batch_iterator_next(&reader->iterator, &reader->batch));
		reader->has_ended = !reader->batch;
		if (reader->has_ended)
			reel_symbols_tell_missing_names(reader->symbols);
	}
	return reel_resolver_check(reader->resolver);
}

struct perfreel_error *perfreel_reader_next(struct perfreel_reader *reader, const struct perfreel_sample **sample)
{
	reel_arena_reset(&reader->answers);
	reader->frames = NULL;
	struct reel_error *error = advance(reader);
	*sample = !error && reader->record ? &reader->sample : NULL;
	return reel_api_error(error);
}

const struct perfreel_frame *perfreel_reader_frame(struct perfreel_reader *reader, size_t depth)
{
	if (reader->record && !reader->frames) {
		struct reel_stack stack = reel_resolver_stack(
			reader->resolver, reel_recording_tasks(reader->recording, reader->record), reader->record);
		struct perfreel_frame *frames = reel_arena_alloc(&reader->answers, stack.count * sizeof *frames);
		for (size_t i = 0; frames && i < stack.count; i++)
			frames[i] = (struct perfreel_frame){ stack.frames[i].ip, stack.frames[i].function->dso->name,
							     stack.frames[i].function->name };
		reader->ran_out_of_memory |= !frames;
		reader->frames = frames;
		reader->depth = stack.count;
	}
	return reader->frames && depth < reader->depth ? &reader->frames[depth] : NULL;
}

static const struct reel_field *find_field(const struct perfreel_reader *reader, const char *name)
{
	const struct reel_event *event = reader->record ? reader->record->event : NULL;
	return event ? reel_tracepoint_field(event->tracepoint ? event->tracepoint : reel_span_fields(event), name) :
		       NULL;
}

int perfreel_reader_number(struct perfreel_reader *reader, const char *name, int64_t *value)
{
	const struct reel_field *field = find_field(reader, name);
	return field && reel_field_number(field, reel_sample_raw(reader->record), (uint64_t *)value);
}

const char *perfreel_reader_text(struct perfreel_reader *reader, const char *name)
{
	const struct reel_field *field = find_field(reader, name);
	struct reel_bytes bytes;
	if (!field || !field->is_text || !reel_field_bytes(field, reel_sample_raw(reader->record), &bytes))
		return NULL;
	const char *text = reel_arena_string(&reader->answers, (const char *)bytes.data, bytes.size);
	reader->ran_out_of_memory |= !text;
	return text;
}

uint64_t perfreel_reader_lost(const struct perfreel_reader *reader)
{
	return reel_totals_lost(&reader->recording->parts.items[0].totals);
}

int perfreel_reader_is_damaged(const struct perfreel_reader *reader)
{
	const struct reel_part *part = &reader->recording->parts.items[0];
	return part->input->damage_count || part->totals.orphan_records;
}
