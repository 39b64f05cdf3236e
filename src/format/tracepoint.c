/* Parses the text of one tracepoint's format file, and reads fields by it. */
#include <ctype.h>

#include "base/vec.h"
#include "format/abi.h"
#include "format/tracing.h"

/* What follows `label` at the start of `text`, blanks skipped; NULL if it is not there. */
static char *after(char *text, const char *label)
{
	text += strspn(text, " \t");
	if (strncmp(text, label, strlen(label)) != 0)
		return NULL;
	text += strlen(label);
	return text + strspn(text, " \t");
}

static bool read_property(const char *text, const char *label, uint32_t *value)
{
	const char *at = strstr(text, label);
	unsigned long number = at ? strtoul(at + strlen(label), NULL, 10) : 0;
	*value = number;
	return at && number <= REEL_MAX_RECORD_SIZE;
}

static uint32_t guess_element_size(const char *type, uint8_t long_size)
{
	if (strchr(type, '*'))
		return long_size;
	if (strstr(type, "64") || strstr(type, "long long"))
		return 8;
	if (strstr(type, "long") || strstr(type, "cpumask"))
		return long_size;
	if (strstr(type, "16") || strstr(type, "short"))
		return 2;
	return strstr(type, "32") || strstr(type, "int") || strstr(type, "pid_t") ? 4 : 1;
}

static void classify(struct reel_field *field, bool is_array, uint32_t length, uint8_t long_size)
{
	bool is_word = field->size == 1 || field->size == 2 || field->size == 4 || field->size == 8;
	if (field->size == 4 && strstr(field->type, "__data_loc"))
		field->kind = REEL_FIELD_DATA_LOC;
	else if (field->size == 4 && strstr(field->type, "__rel_loc"))
		field->kind = REEL_FIELD_REL_LOC;
	else
		field->kind = is_array || !is_word ? REEL_FIELD_ARRAY : REEL_FIELD_NUMBER;
	if (field->kind == REEL_FIELD_NUMBER) {
		field->element_size = field->size;
		return;
	}
	uint32_t each = length ? field->size / length : 0;
	field->element_size =
		each == 1 || each == 2 || each == 4 || each == 8 ? each : guess_element_size(field->type, long_size);
	field->is_text = field->element_size == 1 && strstr(field->type, "char") && !strstr(field->type, "unsigned");
}

/* "char comm[16];\toffset:8;\tsize:16;\tsigned:1;". Cuts the line up, and leaves the name NULL if it is malformed. */
static struct reel_error *parse_field(char *line, const struct reel_tracing *tracing, struct reel_arena *arena,
				      struct reel_field *field)
{
	*field = (struct reel_field){ .swap = tracing->big_endian != REEL_HOST_BIG_ENDIAN };
	char *end = strchr(line, ';');
	uint32_t is_signed, length = 0;
	if (!end || !read_property(end, "offset:", &field->offset) || !read_property(end, "size:", &field->size))
		return NULL;
	field->is_signed = read_property(end, "signed:", &is_signed) && is_signed;
	*end = '\0';
	char *bracket = end > line && end[-1] == ']' ? strrchr(line, '[') : NULL;
	if (bracket) {
		char *digits_end;
		length = strtoul(bracket + 1, &digits_end, 10);
		length = *digits_end == ']' ? length : 0; // An expression, such as "30 + 1".
		end = bracket;
	}
	char *name = end;
	while (name > line && (isalnum((unsigned char)name[-1]) || name[-1] == '_'))
		name--;
	if (name == end)
		return NULL;
	field->name = reel_arena_string(arena, name, end - name);
	while (name > line && name[-1] == ' ')
		name--;
	field->type = reel_arena_string(arena, line, name - line);
	REEL_TRY_ALLOC(field->name && field->type);
	classify(field, bracket, length, tracing->long_size);
	return NULL;
}

struct reel_error *reel_tracepoint_parse(struct reel_bytes text, const struct reel_tracing *tracing,
					 struct reel_arena *arena, struct reel_tracepoint *tracepoint)
{
	*tracepoint =
		(struct reel_tracepoint){ .format = reel_arena_string(arena, (const char *)text.data, text.size) };
	REEL_AUTO_FREE char *lines = tracepoint->format ? strdup(tracepoint->format) : NULL;
	REEL_TRY_ALLOC(lines);
	REEL_LOCAL_VEC(struct reel_field) fields = { 0 };
	const char *name = NULL, *id = NULL;
	for (char *rest = lines, *line; (line = strsep(&rest, "\n")) && !after(line, "print fmt:");) {
		name = name ? name : after(line, "name:");
		id = id ? id : after(line, "ID:");
		char *declaration = after(line, "field:");
		struct reel_field field = { 0 };
		if (declaration)
			REEL_TRY(parse_field(declaration, tracing, arena, &field));
		if (field.name)
			REEL_TRY_ALLOC(reel_vec_push(&fields, field));
	}
	if (!name || !id)
		return NULL;
	tracepoint->id = strtoull(id, NULL, 10);
	tracepoint->name = reel_arena_string(arena, name, strlen(name));
	tracepoint->fields = reel_arena_copy(arena, fields.items, fields.count * sizeof *fields.items);
	tracepoint->field_count = fields.count;
	REEL_TRY_ALLOC(tracepoint->name && tracepoint->fields);
	return NULL;
}

const struct reel_field *reel_tracepoint_field(const struct reel_tracepoint *tracepoint, const char *name)
{
	for (size_t i = 0; tracepoint && i < tracepoint->field_count; i++)
		if (strcmp(tracepoint->fields[i].name, name) == 0)
			return &tracepoint->fields[i];
	return NULL;
}

bool reel_field_bytes(const struct reel_field *field, struct reel_bytes raw, struct reel_bytes *bytes)
{
	uint64_t offset = field->offset, size = field->size;
	*bytes = (struct reel_bytes){ raw.data, 0 };
	if (offset + size > raw.size)
		return false;
	if (field->kind == REEL_FIELD_DATA_LOC || field->kind == REEL_FIELD_REL_LOC) {
		uint32_t location = reel_load32(raw.data + offset, field->swap);
		offset = (location & 0xffff) + (field->kind == REEL_FIELD_REL_LOC ? offset + size : 0);
		size = location >> 16;
		if (offset + size > raw.size)
			return false;
	} else if (!size) {
		size = raw.size - offset;
	}
	if (size) {
		bytes->data = raw.data + offset;
		bytes->size = field->is_text ? strnlen((const char *)bytes->data, size) : size;
	}
	return true;
}
