#include "export/export.h"

#include <inttypes.h>

#include "analysis/longest.h"
#include "base/escape.h"
#include "format/facts.h"
#include "format/features.h"
#include "os/io.h"

#define WRITE_SIZE REEL_MIB(1)

static bool is_named(const struct reel_event *event, const char *definition)
{
	const char *name;
	size_t length = definition ? reel_span_definition_name(definition, &name) : 0;
	return length && reel_span_role(event) == REEL_ROLE_SPAN && strlen(reel_span_name(event)) == length &&
	       memcmp(reel_span_name(event), name, length) == 0;
}

const struct reel_event *reel_export_choose_event(const struct reel_query *query, const char *span_definition,
						  size_t *others)
{
	const struct reel_event *best = NULL;
	int best_rank = 0;
	size_t count = 0;
	REEL_EACH(slot, &query->recording->kinds) {
		const struct reel_event *kind = *slot;
		bool is_waker = reel_span_role(kind) == REEL_ROLE_WAKER;
		// The scan does not count computed spans, nor counters that travel in another event's samples.
		bool may_have_samples = reel_kind_has_samples(query->recording, kind) ||
					reel_span_role(kind) != REEL_NOT_A_SPAN ||
					kind->attr.sample_type & PERF_SAMPLE_READ;
		if (!reel_selector_wants(query->selector, kind) || reel_event_is_fact(kind) || !may_have_samples)
			continue;
		count += !is_waker;
		int rank = is_named(kind, span_definition) ? -1 :
			   is_waker			   ? REEL_CLASS_TRACE + 1 :
							     (int)reel_event_class(kind);
		if (!best || rank < best_rank) {
			best = kind;
			best_rank = rank;
		}
	}
	*others = count ? count - 1 : 0;
	return best;
}

const char *reel_export_host(const struct reel_export *job, const struct reel_part *part)
{
	const char *host = job->host ? job->host : reel_meta_string(part->input->meta, REEL_FEATURE_HOSTNAME);
	return host ? host : "";
}

struct reel_error *reel_export_flush(const struct reel_export *job, struct reel_buffer *buffer)
{
	return reel_io_flush(job->out->fd, job->out->name, buffer);
}

struct reel_error *reel_export_drain(const struct reel_export *job, struct reel_buffer *buffer)
{
	return buffer->size >= WRITE_SIZE ? reel_export_flush(job, buffer) : reel_buffer_check(buffer);
}

void reel_export_function(struct reel_buffer *out, const struct reel_function *function)
{
	const char *name = function->is_known ? function->name : function->dso->name;
	bool needs_brackets = !function->is_known && name[0] != '[';
	if (needs_brackets)
		reel_buffer_char(out, '[');
	reel_escape_name(out, name);
	if (needs_brackets)
		reel_buffer_char(out, ']');
}

void reel_export_stack(struct reel_buffer *out, const struct reel_stacks *stacks, uint32_t stack,
		       struct reel_numbers *path)
{
	out->failed |= !reel_stacks_path(stacks, stack, path);
	for (size_t i = path->count; i--;) {
		const struct reel_code_location *place = &stacks->places.items[path->items[i]];
		size_t start = out->size;
		reel_export_function(out, stacks->functions.items[place->function]);
		if (place->file) {
			const char *slash = strrchr(place->file, '/'), *file = slash ? slash + 1 : place->file;
			reel_buffer_text(out, " (");
			reel_escape_name(out, file);
			reel_buffer_printf(out, ":%" PRIu32 ")", place->line);
		}
		for (size_t at = start; at < out->size; at++)
			if (out->data[at] == ';')
				out->data[at] = ':';
		if (i)
			reel_buffer_char(out, ';');
	}
}

/** A payload's field that can be shown: a number, or text. */
struct shown_field {
	const struct reel_field *field;
	uint64_t number;
	struct reel_bytes text;
};

/** Steps through the row's own fields, from *position = 0 until false. */
static bool next_field(const struct reel_row *row, struct reel_bytes raw, size_t *position, struct shown_field *shown)
{
	const struct reel_tracepoint *tracepoint = row->event->tracepoint;
	while (*position < tracepoint->field_count) {
		const struct reel_field *field = shown->field = &tracepoint->fields[(*position)++];
		if (strncmp(field->name, "common_", strlen("common_")) == 0)
			continue;
		if (reel_field_number(field, raw, &shown->number) ||
		    (field->kind != REEL_FIELD_NUMBER && reel_field_bytes(field, raw, &shown->text)))
			return true;
	}
	return false;
}

static bool has_fields(const struct reel_row *row)
{
	return row->event == row->record->event && row->event->tracepoint &&
	       row->event->attr.sample_type & PERF_SAMPLE_RAW;
}

static void add_number(struct reel_buffer *out, uint64_t number, bool is_signed)
{
	bool is_negative = is_signed && (int64_t)number < 0;
	if (is_negative)
		reel_buffer_char(out, '-');
	reel_buffer_decimal(out, is_negative ? -number : number, 0, ' ');
}

/** As a JSON array. Elements of an odd size are given as bytes. */
static void add_array(struct reel_buffer *out, const struct shown_field *shown)
{
	struct reel_field element = *shown->field;
	uint32_t size = element.element_size;
	element.kind = REEL_FIELD_NUMBER;
	element.size = size == 2 || size == 4 || size == 8 ? size : 1;
	reel_buffer_char(out, '[');
	uint64_t number;
	for (element.offset = 0; reel_field_number(&element, shown->text, &number); element.offset += element.size) {
		if (element.offset)
			reel_buffer_char(out, ',');
		add_number(out, number, element.is_signed);
	}
	reel_buffer_char(out, ']');
}

static void add_value(struct reel_buffer *out, const struct shown_field *shown,
		      void (*escape)(struct reel_buffer *, const char *, size_t))
{
	if (shown->field->kind == REEL_FIELD_NUMBER)
		add_number(out, shown->number, shown->field->is_signed);
	else if (shown->field->is_text)
		escape(out, (const char *)shown->text.data, shown->text.size);
	else
		add_array(out, shown);
}

static bool export_span_fields(struct reel_json *json, const char *key, const struct reel_row *row)
{
	struct reel_span_field field;
	size_t position = 0;
	if (!reel_span_next_field(row->event, row->span, &position, &field))
		return false;
	reel_json_open(json, key, '{');
	do {
		reel_json_key(json, field.name);
		if (field.is_text)
			reel_escape_json(json->out, (const char *)field.text.data, field.text.size);
		else
			add_number(json->out, field.number, field.is_signed);
	} while (reel_span_next_field(row->event, row->span, &position, &field));
	reel_json_close(json, '}');
	return true;
}

bool reel_export_fields(struct reel_json *json, const char *key, const struct reel_row *row)
{
	if (row->span)
		return export_span_fields(json, key, row);
	if (!has_fields(row))
		return false;
	struct reel_bytes raw = reel_sample_raw(row->record);
	struct shown_field shown;
	reel_json_open(json, key, '{');
	for (size_t position = 0; next_field(row, raw, &position, &shown);) {
		reel_json_key(json, shown.field->name);
		add_value(json->out, &shown, reel_escape_json);
	}
	reel_json_close(json, '}');
	return true;
}

void reel_export_detail(struct reel_buffer *out, const struct reel_row *row)
{
	struct reel_fact fact;
	if (row->span) {
		reel_row_describe_span(row, out);
	} else if (row->role == REEL_ROW_FACT && reel_fact_decode(row->record, &fact)) {
		reel_fact_print(&fact, out);
	} else if (has_fields(row)) {
		struct reel_bytes raw = reel_sample_raw(row->record);
		struct shown_field shown;
		for (size_t position = 0, start = out->size; next_field(row, raw, &position, &shown);) {
			if (out->size > start)
				reel_buffer_char(out, ' ');
			reel_escape_name(out, shown.field->name);
			reel_buffer_char(out, '=');
			add_value(out, &shown, reel_escape_text);
		}
	}
}
