#include "format/span_fields.h"

#include <stdio.h>
#include <xxhash.h>

#include "base/name_list.h"

#define SWAP REEL_HOST_BIG_ENDIAN
#define FIRST_FORMAT_ID (UINT16_MAX + 1) // Beyond those that a tracepoint's payload can name.

static void add_arguments(const struct reel_event *event, struct reel_span_arguments *arguments)
{
	// A span's payload is little-endian, and a format has the byte order of its recording.
	if (!event || !reel_probe_kind_of_event(event) || event->meta->tracing->big_endian)
		return;
	size_t first = arguments->count, strings = 0;
	for (size_t i = 0; i < event->tracepoint->field_count && arguments->count - first < REEL_PROBE_MAX_FIELDS;
	     i++) {
		const struct reel_field *field = &event->tracepoint->fields[i];
		if (!strncmp(field->name, "common_", strlen("common_")) || !strcmp(field->name, "tail_call"))
			continue;
		if (field->is_text ? strings++ < REEL_PROBE_MAX_STRINGS : field->kind == REEL_FIELD_NUMBER)
			arguments->fields[arguments->count++] = field;
	}
}

struct reel_span_arguments reel_span_arguments_of(const struct reel_event *start, const struct reel_event *end)
{
	struct reel_span_arguments arguments = { 0 };
	add_arguments(start, &arguments);
	arguments.start_count = arguments.count;
	add_arguments(end, &arguments);
	return arguments;
}

static bool is_among(const struct reel_span_arguments *arguments, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++)
		if (!strcmp(arguments->fields[i]->name, name))
			return true;
	return false;
}

/** The names that commands rely on. An argument may take over the others, such as "key". */
static bool is_reserved(const char *name)
{
	static const char *const names[] = {
		"start", "end", "duration", "open_start", "open_end", "unwound", "has_end"
	};
	return reel_is_one_of(name, names);
}

static void describe_argument(const struct reel_span_arguments *arguments, size_t index, struct reel_buffer *format)
{
	const struct reel_field *field = arguments->fields[index];
	bool is_second = index >= arguments->start_count && is_among(arguments, arguments->start_count, field->name);
	char name[64];
	snprintf(name, sizeof name, "%s%s", is_second ? "end_" : is_reserved(field->name) ? "arg_" : "", field->name);
	const char *type = field->is_text      ? "__data_loc char[]" :
			   field->is_signed    ? "s64" :
			   *field->type == 'x' ? "x64" :
						 "u64";
	reel_format_field(format, type, name, REEL_SPAN_MORE_AT + REEL_MORE_SLOTS + index * REEL_MORE_SLOT_SIZE,
			  field->is_text ? sizeof(uint32_t) : sizeof(uint64_t), field->is_signed);
}

/** All but the head. The end's arguments are those after has_end. */
static void describe(const struct reel_span_arguments *arguments, struct reel_buffer *format)
{
	const struct reel_tracepoint *usual = reel_span_usual_fields(REEL_SPAN_GENERAL);
	reel_format_field(format, "unsigned short", "common_type", 0, sizeof(uint16_t), false); // Readers expect it.
	reel_buffer_char(format, '\n');
	for (const struct reel_field *field = usual->fields; field < usual->fields + usual->field_count; field++) {
		if (!is_reserved(field->name) && is_among(arguments, arguments->count, field->name))
			continue;
		if (field->is_text)
			reel_format_field(format, "char", "label[64]", field->offset, REEL_SPAN_MAX_LABEL + 1, false);
		else
			reel_format_field(format, field->type, field->name, field->offset, field->size, false);
	}
	for (size_t i = 0; i < arguments->start_count; i++)
		describe_argument(arguments, i, format);
	reel_format_field(format, "u8", "has_end", REEL_SPAN_MORE_AT + REEL_MORE_HAS_END, 1, false);
	for (size_t i = arguments->start_count; i < arguments->count; i++)
		describe_argument(arguments, i, format);
	reel_format_field(format, "u8", "unwound", REEL_SPAN_MORE_AT + REEL_MORE_UNWOUND, 1, false);
	reel_format_field(format, "u8", "tail_call", REEL_SPAN_MORE_AT + REEL_MORE_TAIL_CALL, 1, false);
	reel_buffer_text(format, "\nprint fmt: \"\"\n");
}

static struct reel_error *add_format(struct reel_meta *meta, const char *text)
{
	struct reel_tracing extended = *meta->tracing;
	REEL_LOCAL_VEC(struct reel_tracepoint) formats = { 0 };
	REEL_TRY_ALLOC(reel_vec_resize(&formats, extended.count + 1));
	for (size_t i = 0; i < extended.count; i++)
		formats.items[i] = extended.tracepoints[i];
	*reel_vec_last(&formats) = (struct reel_tracepoint){ .system = REEL_SPAN_SYSTEM, .format = text };
	extended.tracepoints = formats.items;
	extended.count = formats.count;
	REEL_LOCAL(reel_buffer) blob = { .swap = meta->swap };
	reel_tracing_encode(&extended, &blob);
	REEL_TRY(reel_buffer_check(&blob));

	struct reel_tracing *earlier = REEL_TAKE(meta->tracing);
	struct reel_error *error = reel_meta_set_feature(meta, REEL_FEATURE_TRACING_DATA, reel_buffer_bytes(&blob));
	*(meta->tracing ? &meta->tracing->earlier : &meta->tracing) = earlier;
	return error;
}

struct reel_error *reel_span_arguments_declare(const struct reel_span_arguments *arguments, struct reel_meta *meta,
					       struct reel_attr *attr)
{
	REEL_LOCAL(reel_buffer) fields = { 0 };
	REEL_LOCAL(reel_buffer) format = { 0 };
	describe(arguments, &fields);
	REEL_TRY(reel_buffer_check(&fields));
	attr->sample_regs_intr = XXH64(fields.data, fields.size, 0) | 1;
	if (reel_span_own_format(meta, attr))
		return NULL;
	uint64_t id = FIRST_FORMAT_ID;
	while (reel_tracing_find(meta->tracing, id))
		id++;
	reel_format_begin(&format, reel_span_format_name(attr).text, id);
	reel_buffer_add(&format, fields.data, fields.size);
	REEL_TRY(reel_buffer_check(&format));
	return add_format(meta, reel_buffer_string(&format));
}

void reel_span_arguments_keep(const struct reel_span_arguments *arguments, bool is_end, struct reel_bytes raw,
			      struct reel_buffer *more)
{
	size_t slots_end = REEL_MORE_SLOTS + arguments->count * REEL_MORE_SLOT_SIZE;
	if (!is_end)
		more->size = 0;
	// The start may have come from another file of the recording, whose probe has other arguments.
	reel_buffer_fill(more, 0, reel_sub_saturating(slots_end, more->size));
	for (size_t i = is_end ? arguments->start_count : 0; i < (is_end ? arguments->count : arguments->start_count);
	     i++) {
		uint64_t value = 0;
		struct reel_bytes text;
		if (arguments->fields[i]->is_text && reel_field_bytes(arguments->fields[i], raw, &text)) {
			text.size = REEL_MIN(text.size, REEL_PROBE_MAX_STRING);
			value = (REEL_SPAN_MORE_AT + more->size) | (text.size + 1) << 16;
			reel_buffer_add(more, text.data, text.size);
			reel_buffer_char(more, 0);
		} else {
			reel_field_number(arguments->fields[i], raw, &value);
		}
		if (!more->failed)
			reel_store64(more->data + REEL_MORE_SLOTS + i * REEL_MORE_SLOT_SIZE, value, SWAP);
	}
	if (!more->failed)
		more->data[REEL_MORE_HAS_END] = is_end;
}

bool reel_span_field_needs_end(const struct reel_event *event, const char *name)
{
	const struct reel_tracepoint *format = reel_span_own_format(event->meta, &event->attr);
	const struct reel_field *mark = reel_tracepoint_field(format, "has_end"),
				*field = reel_tracepoint_field(format, name);
	return mark && field && field >= mark;
}
