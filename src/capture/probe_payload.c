#include "capture/probe_payload.h"

#include <inttypes.h>
#include <stdio.h>

#include "format/sample.h"

#define WORD 8
#define LOCATOR 4
#define KERNEL_HEADER                                                                                                  \
	(8 + sizeof(long)) // The least that precedes the fetched values: the common fields and an address.

/* The stored payload */
enum {
	STORED_TYPE = 0,
	STORED_FLAGS = 2,
	STORED_PREEMPT_COUNT = 3,
	STORED_PID = 4,
	COMMON_SIZE = 8,
	STORED_FRAME = 8,
	STORED_CONTEXT = 16,
	STORED_PLACE = 24,
	STORED_TAIL_CALL = 25,
	FRAME_SIZE = 26,
	MAX_STORED =
		FRAME_SIZE + REEL_PROBE_MAX_FIELDS * WORD + REEL_PROBE_MAX_STRINGS * (REEL_PROBE_MAX_STRING + 1) + WORD,
};

static size_t stored_size(const struct reel_probe_field *field)
{
	return field->type.is_text ? LOCATOR : field->type.size;
}

static size_t fields_start(const struct reel_probe_layout *layout)
{
	return layout->has_frame ? FRAME_SIZE : COMMON_SIZE;
}

static size_t strings_start(const struct reel_probe_layout *layout)
{
	size_t size = fields_start(layout);
	for (size_t i = 0; i < layout->fields->count; i++)
		size += stored_size(&layout->fields->items[i]);
	return size;
}

static void print_format(const struct reel_probe_layout *layout, struct reel_buffer *format)
{
	const struct reel_probe_fields *fields = layout->fields;
	reel_buffer_text(format, "\nprint fmt: \"");
	for (const struct reel_probe_field *field = fields->items; field < fields->items + fields->count; field++) {
		static const char *const widths[] = { [1] = "hh", [2] = "h", [4] = "", [8] = "ll" };
		reel_buffer_printf(format, "%s%s=", field > fields->items ? " " : "", field->name);
		if (field->type.is_text)
			reel_buffer_text(format, "\\\"%s\\\"");
		else
			reel_buffer_printf(format, "%s%%%s%c", field->type.is_hex ? "0x" : "", widths[field->type.size],
					   field->type.is_hex	 ? 'x' :
					   field->type.is_signed ? 'd' :
								   'u');
	}
	bool marks_tail_calls = layout->has_frame && layout->is_return;
	reel_buffer_text(format, marks_tail_calls ? "%s\"" : "\"");
	for (const struct reel_probe_field *field = fields->items; field < fields->items + fields->count; field++)
		reel_buffer_printf(format, field->type.is_text ? ", __get_str(%s)" : ", REC->%s", field->name);
	if (marks_tail_calls)
		reel_buffer_printf(format, ", REC->tail_call ? \"%stail_call=1\" : \"\"", fields->count ? " " : "");
	reel_buffer_char(format, '\n');
}

void reel_probe_format(const struct reel_probe_layout *layout, const char *name, struct reel_buffer *format)
{
	reel_format_begin(format, name, layout->stored_id);
	reel_format_field(format, "unsigned short", "common_type", STORED_TYPE, 2, false);
	reel_format_field(format, "unsigned char", "common_flags", STORED_FLAGS, 1, false);
	reel_format_field(format, "unsigned char", "common_preempt_count", STORED_PREEMPT_COUNT, 1, false);
	reel_format_field(format, "int", "common_pid", STORED_PID, 4, true);
	if (layout->has_frame) {
		reel_format_field(format, "u64", "common_frame", STORED_FRAME, WORD, false);
		reel_format_field(format, "u64", "common_context", STORED_CONTEXT, WORD, false);
		reel_format_field(format, "u8", "common_place", STORED_PLACE, 1, false);
	}
	reel_buffer_char(format, '\n');
	if (layout->has_frame && layout->is_return)
		reel_format_field(format, "u8", "tail_call", STORED_TAIL_CALL, 1, false);
	size_t at = fields_start(layout);
	for (size_t i = 0; i < layout->fields->count; i++) {
		const struct reel_probe_field *field = &layout->fields->items[i];
		reel_format_field(format,
				  field->type.is_text ? "__data_loc char[]" : reel_value_type_name(field->type).text,
				  field->name, at, stored_size(field), field->type.is_signed);
		at += stored_size(field);
	}
	print_format(layout, format);
}

/* What the kernel is asked to fetch */

struct reel_error *reel_probe_fields_settle(const struct reel_operand_scope *scope, struct reel_probe_fields *fields)
{
	size_t strings = 0;
	for (struct reel_probe_field *field = fields->items; field < fields->items + fields->count; field++) {
		struct reel_operand operand;
		REEL_TRY(reel_operand_find(scope, field->source, &operand));
		if (!field->type.size && !field->load_count)
			field->type = operand.type;
		if (!field->type.size)
			field->type = (struct reel_value_type){ .size = WORD, .is_signed = true };
		strings += field->type.is_text;
	}
	if (strings > REEL_PROBE_MAX_STRINGS)
		return reel_error_new(REEL_ERR_USAGE, "a probe reads at most %d strings", REEL_PROBE_MAX_STRINGS);
	return NULL;
}

struct builder {
	struct reel_probe_layout *layout; // Both borrowed.
	struct reel_buffer *definition;
};

/** Gives the value's offset, by which it is also named. */
static int16_t fetch(struct builder builder, const char *what, const char *type, size_t size)
{
	size_t at = builder.layout->size;
	reel_buffer_printf(builder.definition, " v%zu=%s:%s", at, what, type);
	builder.layout->size += size;
	return (int16_t)at;
}

static struct reel_fetched fetch_number(struct builder builder, const char *what, struct reel_value_type type)
{
	uint8_t size = type.size ? type.size : WORD;
	const struct reel_label raw = reel_value_type_name((struct reel_value_type){ .size = size, .is_hex = true });
	return (struct reel_fetched){ fetch(builder, what, raw.text, size), size, type.is_signed, 0 };
}

static struct reel_fetched fetch_operand(struct builder builder, const struct reel_operand *operand)
{
	if (*operand->fetch.text)
		return fetch_number(builder, operand->fetch.text, operand->type);
	return (struct reel_fetched){ -1, operand->type.size, operand->type.is_signed, operand->constant };
}

static struct reel_error *fetch_field(const struct reel_operand_scope *scope, struct builder builder,
				      const struct reel_probe_field *field, struct reel_fetched_field *fetched)
{
	struct reel_operand operand;
	REEL_TRY(reel_operand_find(scope, field->source, &operand));
	*fetched = (struct reel_fetched_field){ .pointers_at = (int16_t)builder.layout->size, .start_at = -1 };
	size_t load_count = REEL_MAX(field->load_count, (size_t)field->type.is_text);
	if (!load_count) {
		fetched->value = fetch_operand(builder, &operand);
		return NULL;
	}
	if (!*operand.fetch.text) // A constant. It is NULL, or in a program that is loaded at a fixed address.
		snprintf(operand.fetch.text, sizeof operand.fetch.text, "\\%#" PRIx64, operand.constant);
	char what[128], inner[sizeof what - sizeof "+2147483647()"];
	snprintf(what, sizeof what, "%s", operand.fetch.text);
	for (; fetched->pointer_count < load_count; fetched->pointer_count++) {
		fetch(builder, what, "x64", WORD);
		*(char *)mempcpy(inner, what, strnlen(what, sizeof inner - 1)) = 0;
		snprintf(what, sizeof what, "%+" PRId32 "(%s)", field->loads[fetched->pointer_count], inner);
	}
	if (!field->type.is_text) {
		fetched->value = fetch_number(builder, what, field->type);
		return NULL;
	}
	fetched->value = (struct reel_fetched){ .at = fetch(builder, what, "string", LOCATOR), .size = LOCATOR };
	// In a program the kernel reads no string that is longer than a page. In itself it cuts such a one short.
	if (scope->code)
		fetched->start_at = fetch(builder, what, "x64[64]", REEL_PROBE_MAX_STRING);
	if (!*field->length)
		return NULL;
	REEL_TRY(reel_operand_find(scope, field->length, &operand));
	fetched->length = fetch_operand(builder, &operand);
	return NULL;
}

/** The stack pointer, and then the return address or the jmp_buf; in Go the goroutine and the top of its stack. */
static void fetch_frame(const struct reel_operand_scope *scope, struct builder builder)
{
	unsigned machine = scope->code->file->header.e_machine;
	bool is_arm = machine == EM_AARCH64, is_jump = builder.layout->flags & REEL_PLACE_LONGJMP;
	fetch(builder, "$stack", "x64", WORD);
	if (builder.layout->flags & REEL_PLACE_GO) {
		fetch(builder, is_arm ? "%x28" : "%r14", "x64", WORD);
		fetch(builder, is_arm ? "+8(%x28)" : "+8(%r14)", "x64", WORD);
	} else if (machine == EM_386 && !(builder.layout->flags & REEL_PLACE_INSIDE)) {
		fetch(builder, is_jump ? "+4(%sp)" : "+0(%sp)", "x32", WORD / 2);
		fetch(builder, "\\0", "x32", WORD / 2);
	} else if (is_jump) {
		fetch(builder, is_arm ? "%x0" : "%di", "x64", WORD);
	} else if (builder.layout->flags &
		   REEL_PLACE_INSIDE) { // The stack may hold anything here, and nobody asked for it.
		fetch(builder, "$stack", "x64", WORD);
	} else {
		fetch(builder, is_arm ? "%x30" : "+0(%sp)", "x64", WORD);
	}
}

struct reel_error *reel_probe_layout_make(const struct reel_operand_scope *scope, struct reel_probe_layout *layout,
					  struct reel_buffer *definition)
{
	const struct builder builder = { layout, definition };
	size_t least = strings_start(layout);
	layout->address = scope->place->address;
	layout->flags = scope->place->flags;
	if (scope->code && !scope->code->go_uses_registers)
		layout->flags &= ~(unsigned)REEL_PLACE_GO;
	if (layout->has_frame && scope->code)
		fetch_frame(scope, builder);
	for (size_t i = 0; i < layout->fields->count; i++) {
		REEL_TRY(fetch_field(scope, builder, &layout->fields->items[i], &layout->fetched[i]));
		least += layout->fields->items[i].type.is_text ? sizeof REEL_PROBE_UNREADABLE : 0;
	}
	while (KERNEL_HEADER + layout->size < least)
		fetch(builder, "$stack", "x64", WORD);
	return reel_buffer_check(definition);
}

/* Rewriting a sample */

static uint64_t load_sized(const uint8_t *at, size_t size)
{
	return size == 8 ? reel_load64(at, false) :
	       size == 4 ? reel_load32(at, false) :
	       size == 2 ? reel_load16(at, false) :
			   *at;
}

static void store_sized(uint8_t *at, uint64_t value, size_t size)
{
	if (size == 8)
		reel_store64(at, value, false);
	else if (size == 4)
		reel_store32(at, (uint32_t)value, false);
	else if (size == 2)
		reel_store16(at, (uint16_t)value, false);
	else
		*at = (uint8_t)value;
}

static uint64_t number_of(const struct reel_fetched *fetched, const uint8_t *values)
{
	uint64_t bits = fetched->at < 0 ? fetched->constant : load_sized(values + fetched->at, fetched->size);
	uint64_t sign = UINT64_C(1) << (fetched->size * 8 - 1);
	bits &= sign | (sign - 1);
	return fetched->is_signed ? (bits ^ sign) - sign : bits;
}

static bool follows_null(const struct reel_fetched_field *fetched, const uint8_t *values)
{
	for (size_t i = 0; i < fetched->pointer_count; i++)
		if (!reel_load64(values + fetched->pointers_at + i * WORD, false))
			return true;
	return false;
}

/** False if it is unreadable. The kernel's locator then has the length 0, and the plain copy is zeroed. */
static bool text_of(const struct reel_fetched_field *fetched, struct reel_bytes raw, const uint8_t *values,
		    struct reel_bytes *text)
{
	uint64_t limit = fetched->length.size ? number_of(&fetched->length, values) : UINT64_MAX;
	uint32_t locator = (uint32_t)number_of(&fetched->value, values), offset = locator & 0xffff,
		 size = locator >> 16;
	limit = REEL_MIN(limit, REEL_PROBE_MAX_STRING);
	*text = (struct reel_bytes){ raw.data, 0 };
	if (!limit || follows_null(fetched, values))
		return !limit;
	if (size && offset + size <= raw.size)
		*text = (struct reel_bytes){ raw.data + offset,
					     strnlen((const char *)raw.data + offset, REEL_MIN(size, limit)) };
	size_t copied = fetched->start_at < 0 ? 0 : strnlen((const char *)values + fetched->start_at, limit);
	if (copied > text->size)
		*text = (struct reel_bytes){ values + fetched->start_at, copied };
	return size || copied;
}

/** Gives the size of the stored payload, which is at most that of `raw`. */
static size_t store_fields(const struct reel_probe_layout *layout, struct reel_bytes raw, uint8_t *stored)
{
	static const struct reel_bytes unreadable = { (const uint8_t *)REEL_PROBE_UNREADABLE,
						      sizeof REEL_PROBE_UNREADABLE - 1 };
	const uint8_t *values = raw.data + layout->first_value;
	bool has_values = !layout->is_return || !(layout->flags & REEL_PLACE_TAIL_CALL); // Else there is no result yet.
	size_t at = fields_start(layout), end = strings_start(layout);
	for (size_t i = 0; i < layout->fields->count; i++) {
		const struct reel_probe_field *field = &layout->fields->items[i];
		const struct reel_fetched_field *fetched = &layout->fetched[i];
		uint64_t value = 0;
		struct reel_bytes text;
		if (field->type.is_text && end < raw.size) {
			if (!has_values || !text_of(fetched, raw, values, &text))
				text = unreadable;
			text.size = REEL_MIN(text.size, raw.size - end - 1);
			value = end | (text.size + 1) << 16;
			*(uint8_t *)mempcpy(stored + end, text.data, text.size) = 0;
			end += text.size + 1;
		} else if (!field->type.is_text && has_values && !follows_null(fetched, values)) {
			value = number_of(&fetched->value, values);
		}
		store_sized(stored + at, value, stored_size(field));
		at += stored_size(field);
	}
	return end;
}

/** False for the return of a call that was made straight to a function which the probed one jumps to. */
static bool store_frame(const struct reel_probe_layout *layout, const uint8_t *values, uint64_t ip, uint8_t *stored)
{
	uint64_t frame = reel_load64(values, false), context = reel_load64(values + WORD, false);
	// A goroutine's stack moves, but a frame keeps its distance from the top.
	if (layout->flags & REEL_PLACE_GO)
		frame -= reel_load64(values + 2 * WORD, false);
	else if (layout->flags & REEL_PLACE_SHARED && layout->other_callers &&
		 reel_table_find(layout->other_callers, context - ip + layout->address))
		return false;
	reel_store64(stored + STORED_FRAME, frame, false);
	reel_store64(stored + STORED_CONTEXT, context, false);
	stored[STORED_PLACE] = (uint8_t)layout->flags;
	stored[STORED_TAIL_CALL] = (layout->flags & REEL_PLACE_TAIL_CALL) != 0;
	return true;
}

size_t reel_probe_rewrite(const struct reel_probe_layout *layout, const struct reel_record *sample, uint8_t *bytes)
{
	enum { RECORD_SIZE = 6 };
	uint8_t stored[MAX_STORED];
	struct reel_bytes raw = reel_sample_raw(sample);
	if (raw.size < layout->first_value + layout->size || raw.size < strings_start(layout))
		return 0;
	memcpy(stored, raw.data, COMMON_SIZE);
	reel_store16(stored + STORED_TYPE, layout->stored_id, false);
	if (layout->has_frame && !store_frame(layout, raw.data + layout->first_value, reel_sample_ip(sample), stored))
		return 0;
	// With the u32 that gives its size, a payload fills whole words.
	size_t used = store_fields(layout, raw, stored), size = reel_align8(used + sizeof(uint32_t)) - sizeof(uint32_t);
	size_t before = (size_t)(raw.data - sample->data), after = sample->size - before - raw.size;
	memset(stored + used, 0, size - used);
	reel_store32(bytes + before - sizeof(uint32_t), (uint32_t)size, false);
	memcpy(bytes + before, stored, size);
	memmove(bytes + before + size, bytes + before + raw.size, after);
	reel_store16(bytes + RECORD_SIZE, (uint16_t)(before + size + after), false);
	return before + size + after;
}
