#include "text/payload.h"

#include "base/arena.h"
#include "format/facts.h"
#include "format/span_payload.h"
#include "format/unmatched_notes.h"
#include "format/wait_notes.h"
#include "printfmt/program.h"
#include "text/text.h"

/** What belongs to one meta. */
struct formats {
	const struct reel_meta *meta;		// Borrowed.
	REEL_VEC(struct reel_program) programs; // By event. One has no steps where there is no usable format.
	struct reel_table kernel_strings;	// The strings are in the arena.
	struct reel_arena arena;
};

struct reel_payloads {
	struct reel_table by_meta; // Owns the formats.
};

struct reel_payloads *reel_payloads_new(void)
{
	return calloc(1, sizeof(struct reel_payloads));
}

void reel_payloads_free(struct reel_payloads *payloads)
{
	if (!payloads)
		return;
	REEL_EACH_ENTRY(slot, &payloads->by_meta) {
		struct formats *formats = slot->value.pointer;
		if (!formats)
			continue;
		REEL_EACH(program, &formats->programs)
			reel_program_release(program);
		reel_vec_release(&formats->programs);
		reel_table_release(&formats->kernel_strings);
		reel_arena_release(&formats->arena);
		free(formats);
	}
	reel_table_release(&payloads->by_meta);
	free(payloads);
}

/** Tracepoints store a constant string as its address. The kernel lists them in lines such as `0xffff81 : "text"`. */
static struct reel_error *read_kernel_strings(struct formats *formats, struct reel_bytes list)
{
	char *rest = list.size ? reel_arena_string(&formats->arena, (const char *)list.data, list.size) : NULL;
	REEL_TRY_ALLOC(rest || !list.size);
	for (char *line; (line = strsep(&rest, "\n"));) {
		char *text = strchr(line, '"'), *end = strrchr(line, '"');
		if (text == end)
			continue;
		*end = 0;
		if (end - text > 2 && strcmp(end - 2, "\\n") == 0)
			end[-2] = 0;
		union reel_value *entry = reel_table_put(&formats->kernel_strings, strtoull(line, NULL, 16));
		REEL_TRY_ALLOC(entry);
		entry->pointer = text + 1;
	}
	return NULL;
}

static unsigned long_size_of(const struct reel_meta *meta)
{
	return meta->tracing->long_size == 4 ? 4 : 8;
}

struct reel_error *reel_payloads_add(struct reel_payloads *payloads, const struct reel_meta *meta)
{
	if (!meta->tracing || reel_table_get(&payloads->by_meta, (uintptr_t)meta))
		return NULL;
	union reel_value *entry = reel_table_put(&payloads->by_meta, (uintptr_t)meta);
	REEL_TRY_ALLOC(entry);
	struct formats *formats = entry->pointer = calloc(1, sizeof *formats);
	REEL_TRY_ALLOC(formats);
	formats->meta = meta;
	REEL_TRY(read_kernel_strings(formats, meta->tracing->printk_formats));
	REEL_TRY_ALLOC(reel_vec_resize(&formats->programs, meta->events.count));
	for (size_t i = 0; i < meta->events.count; i++) {
		const struct reel_tracepoint *tracepoint = meta->events.items[i]->tracepoint;
		if (tracepoint && tracepoint->format)
			REEL_TRY(reel_program_compile(tracepoint, long_size_of(meta), &formats->programs.items[i]));
	}
	return NULL;
}

bool reel_event_has_payload(const struct reel_event *event)
{
	return event->attr.sample_type & PERF_SAMPLE_RAW &&
	       (event->tracepoint || reel_span_role(event) || reel_event_is_fact(event));
}

static const struct reel_program *find_program(const struct reel_payloads *payloads, const struct reel_event *event,
					       const struct formats **owner)
{
	const struct formats *formats = *owner = reel_table_get(&payloads->by_meta, (uintptr_t)event->meta);
	if (!formats || event->index >= formats->programs.count || !formats->programs.items[event->index].steps.count)
		return NULL;
	return &formats->programs.items[event->index];
}

bool reel_payloads_has_format(const struct reel_payloads *payloads, const struct reel_event *event)
{
	const struct formats *formats;
	return find_program(payloads, event, &formats);
}

static void print_number(const struct reel_field *field, uint64_t value, struct reel_buffer *out)
{
	bool is_address = strchr(field->type, '*') || (!field->is_signed && (int64_t)value < 0);
	if (is_address)
		reel_text_hex(out, value);
	else
		reel_text_signed(out, (int64_t)value, 0);
}

static void print_elements(const struct reel_field *field, struct reel_bytes bytes, struct reel_buffer *out)
{
	struct reel_field element = *field;
	uint32_t size = field->element_size;
	element.kind = REEL_FIELD_NUMBER;
	element.size = size == 2 || size == 4 || size == 8 ? size : 1;
	uint64_t value;
	reel_buffer_char(out, '[');
	for (element.offset = 0; reel_field_number(&element, bytes, &value); element.offset += element.size) {
		if (element.offset)
			reel_buffer_char(out, ',');
		print_number(&element, value, out);
	}
	reel_buffer_char(out, ']');
}

/** A field that lies outside the payload is shown as "?". */
static void print_fields(const struct reel_tracepoint *tracepoint, struct reel_bytes raw, struct reel_buffer *out)
{
	size_t start = out->size;
	for (size_t i = 0; i < tracepoint->field_count && out->size - start < REEL_PROGRAM_MAX_OUTPUT; i++) {
		const struct reel_field *field = &tracepoint->fields[i];
		if (strncmp(field->name, "common_", strlen("common_")) == 0)
			continue;
		if (out->size > start)
			reel_buffer_char(out, ' ');
		reel_buffer_text(out, field->name);
		reel_buffer_char(out, '=');
		uint64_t value;
		struct reel_bytes bytes;
		if (reel_field_number(field, raw, &value))
			print_number(field, value, out);
		else if (field->kind == REEL_FIELD_NUMBER || !reel_field_bytes(field, raw, &bytes))
			reel_buffer_char(out, '?');
		else if (field->is_text)
			reel_buffer_add(out, bytes.data, bytes.size);
		else
			print_elements(field, bytes, out);
	}
}

struct naming {
	const struct reel_namer *namer;
	const struct reel_record *record;
};

static const char *name_function(const void *context, uint64_t address, uint64_t *offset)
{
	const struct naming *naming = context;
	struct reel_frame frame = { 0 };
	reel_resolver_frame(naming->namer->resolver, naming->namer->tasks, naming->record, PERF_RECORD_MISC_KERNEL,
			    address, &frame);
	*offset = frame.offset;
	return frame.function && frame.function->is_known ? frame.function->name : NULL;
}

static void print_tracepoint(const struct reel_payloads *payloads, const struct reel_record *record,
			     const struct reel_namer *namer, struct reel_buffer *out)
{
	const struct reel_event *event = record->event;
	struct reel_program_input input = {
		.tracepoint = event->tracepoint,
		.raw = reel_sample_raw(record),
		.name_function = namer && namer->resolver ? name_function : NULL,
		.context = &(struct naming){ namer, record },
	};
	const struct formats *formats;
	const struct reel_program *program = find_program(payloads, event, &formats);
	size_t start = out->size;
	if (program) {
		input.kernel_strings = &formats->kernel_strings;
		input.long_size = long_size_of(event->meta);
	}
	if (!program || !reel_program_run(program, &input, out)) {
		out->size = start;
		print_fields(event->tracepoint, input.raw, out);
	}
	reel_text_escape_from(out, start);
}

void reel_payload_print(const struct reel_payloads *payloads, const struct reel_record *record,
			const struct reel_namer *namer, struct reel_buffer *out)
{
	struct reel_fact fact;
	struct reel_unmatched_note unmatched;
	if (!(record->event->attr.sample_type & PERF_SAMPLE_RAW))
		return;
	if (record->event->tracepoint)
		print_tracepoint(payloads, record, namer, out);
	else if (reel_span_role(record->event))
		reel_span_print(record, out);
	else if (reel_fact_decode(record, &fact))
		reel_fact_print(&fact, out);
	else if (reel_unmatched_note_decode(record, &unmatched))
		reel_unmatched_note_print(&unmatched, out);
	else
		reel_wait_notes_print(record, out);
}
