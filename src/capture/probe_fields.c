#include "capture/probe_fields.h"

#include <stdio.h>

#include "base/scanner.h"

#define MAX_POSITION 32
#define MAX_OFFSET (1 << 24)

unsigned reel_probe_source_position(const char *source)
{
	const char *digits = strncmp(source, "arg", strlen("arg")) ? "" : source + strlen("arg");
	return digits[strspn(digits, REEL_DIGITS)] || strlen(digits) > 2 ? 0 : (unsigned)strtoul(digits, NULL, 10);
}

struct reel_label reel_value_type_name(struct reel_value_type type)
{
	struct reel_label name = { "string" };
	if (!type.is_text)
		snprintf(name.text, sizeof name.text, "%c%u",
			 type.is_hex	? 'x' :
			 type.is_signed ? 's' :
					  'u',
			 type.size * 8U);
	return name;
}

static struct reel_error *take_name(struct reel_scanner *in, const char *what, char *name)
{
	const char *rest = reel_scanner_rest(in);
	size_t length = strspn(rest, REEL_LETTERS) ? strspn(rest, REEL_LETTERS REEL_DIGITS) : 0;
	if (!length)
		return reel_scanner_expected(in, what);
	if (length > REEL_PROBE_MAX_NAME)
		return reel_error_new(REEL_ERR_USAGE, "a name has at most %d characters", REEL_PROBE_MAX_NAME);
	memset(name, 0, REEL_PROBE_MAX_NAME + 1);
	memcpy(name, rest, length);
	in->at += length;
	return NULL;
}

static struct reel_error *take_source_name(struct reel_scanner *in, char *name)
{
	REEL_TRY(take_name(in, "arg1, arg2 and so on, retval, a parameter's name or +OFFSET(SOURCE)", name));
	if (!strcmp(name, "arg0") || reel_probe_source_position(name) > MAX_POSITION)
		return reel_error_new(REEL_ERR_USAGE, "arguments count from arg1 to arg%d", MAX_POSITION);
	return NULL;
}

static struct reel_error *take_source(struct reel_scanner *in, struct reel_probe_field *field, unsigned depth)
{
	bool is_negative = reel_scanner_take(in, "-");
	if (!is_negative && !reel_scanner_take(in, "+"))
		return take_source_name(in, field->source);
	if (depth == REEL_PROBE_MAX_LOADS)
		return reel_error_new(REEL_ERR_USAGE, "a field follows at most %d pointers", REEL_PROBE_MAX_LOADS);
	const char *rest = reel_scanner_rest(in);
	REEL_AUTO_FREE char *digits = strndup(rest, strspn(rest, REEL_DIGITS REEL_LETTERS));
	uint64_t offset;
	REEL_TRY_ALLOC(digits);
	REEL_TRY(reel_parse_number(digits, MAX_OFFSET, &offset));
	in->at += strlen(digits);
	if (!reel_scanner_take(in, "("))
		return reel_scanner_expected(in, "'(' and the pointer that the offset is added to");
	REEL_TRY(take_source(in, field, depth + 1));
	field->loads[field->load_count++] = is_negative ? -(int32_t)offset : (int32_t)offset;
	return reel_scanner_take(in, ")") ? NULL : reel_scanner_expected(in, "')'");
}

static struct reel_error *take_type(struct reel_scanner *in, struct reel_probe_field *field)
{
	if (reel_scanner_take_word(in, "string", ",}(")) {
		field->type = (struct reel_value_type){ .size = sizeof(uint64_t), .is_text = true };
		if (!reel_scanner_take(in, "("))
			return NULL;
		REEL_TRY(take_source_name(in, field->length));
		return reel_scanner_take(in, ")") ? NULL : reel_scanner_expected(in, "')'");
	}
	for (size_t size = 1; size <= sizeof(uint64_t); size *= 2) {
		for (int form = 0; form < 3; form++) {
			field->type = (struct reel_value_type){ (uint8_t)size, form == 1, form == 2, false };
			if (reel_scanner_take_word(in, reel_value_type_name(field->type).text, ",}"))
				return NULL;
		}
	}
	return reel_scanner_expected(in, "a type: s8 to s64, u8 to u64, x8 to x64 or string");
}

static struct reel_error *take_field(struct reel_scanner *in, struct reel_probe_field *field)
{
	REEL_TRY(take_name(in, "a field, as in id=arg1:u64", field->name));
	if (!strncmp(field->name, "common_", strlen("common_")) || !strcmp(field->name, "tail_call"))
		return reel_error_new(REEL_ERR_USAGE, "the name '%s' is taken; choose another", field->name);
	struct reel_scanner own_name = { .text = field->name };
	REEL_TRY(reel_scanner_take(in, "=") ? take_source(in, field, 0) : take_source_name(&own_name, field->source));
	return reel_scanner_take(in, ":") ? take_type(in, field) : NULL;
}

struct reel_error *reel_probe_fields_add(struct reel_probe_fields *fields, const struct reel_probe_field *field)
{
	for (const struct reel_probe_field *known = fields->items; known < fields->items + fields->count; known++) {
		if (strcmp(known->name, field->name) != 0)
			continue;
		if (!strcmp(known->source, field->source) && !strcmp(known->length, field->length) &&
		    known->load_count == field->load_count &&
		    !memcmp(known->loads, field->loads, sizeof field->loads) &&
		    !memcmp(&known->type, &field->type, sizeof field->type))
			return NULL;
		return reel_error_new(REEL_ERR_USAGE, "the field '%s' is defined in two ways; rename one", field->name);
	}
	if (fields->count == REEL_PROBE_MAX_FIELDS)
		return reel_error_new(REEL_ERR_USAGE, "a probe has at most %d fields", REEL_PROBE_MAX_FIELDS);
	fields->items[fields->count++] = *field;
	return NULL;
}

struct reel_error *reel_probe_fields_parse(const char *text, struct reel_probe_fields *fields)
{
	struct reel_scanner in = { .text = text, .at = 1 };
	while (!reel_scanner_take(&in, "}")) {
		struct reel_probe_field field = { 0 };
		REEL_TRY(take_field(&in, &field));
		REEL_TRY(reel_probe_fields_add(fields, &field));
		if (!reel_scanner_take(&in, ",") && *reel_scanner_rest(&in) != '}')
			return reel_scanner_expected(&in, "',' or '}'");
	}
	return *reel_scanner_rest(&in) ? reel_scanner_expected(&in, "nothing more") : NULL;
}
