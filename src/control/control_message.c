#include "control/control_message.h"

#include <ctype.h>
#include <stdlib.h>

#define PROTOCOL "perfreel/"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_-"
#define QUOTE(x) #x
#define GREETING(version) PROTOCOL QUOTE(version)

static bool is_visible(char character)
{
	return character > ' ' && character <= '~';
}

static bool is_name(const char *text)
{
	return *text && !text[strspn(text, NAME_CHARACTERS)];
}

/** False for a broken escape, and for %00, which would cut the value short. */
static bool unescape(char *value)
{
	char *to = value;
	for (const char *from = value; *from; to++) {
		if (*from != '%') {
			*to = *from++;
			continue;
		}
		if (!isxdigit((unsigned char)from[1]) || !isxdigit((unsigned char)from[2]))
			return false;
		*to = (char)strtoul((char[]){ from[1], from[2], '\0' }, NULL, 16);
		if (!*to)
			return false;
		from += 3;
	}
	*to = '\0';
	return true;
}

static struct reel_error *parse_field(char *text, struct reel_message *message)
{
	const char *name = strsep(&text, "=");
	if (!text || !is_name(name))
		return reel_error_new(REEL_ERR_USAGE, "'%.40s' is not of the form name=value", name);
	if (!unescape(text))
		return reel_error_new(REEL_ERR_USAGE, "the value of %.40s has a bad %%XX escape", name);
	if (message->count == REEL_CONTROL_MAX_FIELDS)
		return reel_error_new(REEL_ERR_USAGE, "a message has more than %d fields", REEL_CONTROL_MAX_FIELDS);
	message->fields[message->count++] = (struct reel_message_field){ name, text };
	return NULL;
}

struct reel_error *reel_message_parse(char *line, size_t length, struct reel_message *message)
{
	message->word = "";
	message->count = 0;
	if (length && line[length - 1] == '\r')
		length--;
	line[length] = '\0';
	if (length < strlen(PROTOCOL) || memcmp(line, PROTOCOL, strlen(PROTOCOL)) != 0)
		return reel_error_new(REEL_ERR_USAGE, "a message must start with " GREETING(REEL_CONTROL_VERSION));
	for (size_t i = 0; i < length; i++)
		if (line[i] != ' ' && !is_visible(line[i]))
			return reel_error_new(REEL_ERR_USAGE, "byte %zu of the message must be written as %%XX", i);

	char *rest;
	const char *greeting = strtok_r(line, " ", &rest);
	if (strcmp(greeting, GREETING(REEL_CONTROL_VERSION)) != 0)
		return reel_error_new(REEL_ERR_UNSUPPORTED, "protocol %.40s is not known; this release speaks %s",
				      greeting, GREETING(REEL_CONTROL_VERSION));
	const char *word = strtok_r(NULL, " ", &rest);
	if (!word || !is_name(word))
		return reel_error_new(REEL_ERR_USAGE, "a command must follow the protocol's name");
	message->word = word;
	for (char *field; (field = strtok_r(NULL, " ", &rest));)
		REEL_TRY(parse_field(field, message));
	return NULL;
}

const char *reel_message_get(const struct reel_message *message, const char *name)
{
	for (size_t i = 0; i < message->count; i++)
		if (!strcmp(message->fields[i].name, name))
			return message->fields[i].value;
	return NULL;
}

uint64_t reel_message_get_number(const struct reel_message *message, const char *name)
{
	const char *value = reel_message_get(message, name);
	if (!value || value[strspn(value, "0123456789")])
		return 0;
	return strtoull(value, NULL, 10);
}

bool reel_message_is(const struct reel_message *message, const char *word)
{
	return !strcmp(message->word, word);
}

void reel_message_begin(struct reel_buffer *out, const char *word)
{
	reel_buffer_text(out, GREETING(REEL_CONTROL_VERSION) " ");
	reel_buffer_text(out, word);
}

void reel_message_text(struct reel_buffer *out, const char *name, const char *value)
{
	if (!value)
		return;
	reel_buffer_printf(out, " %s=", name);
	for (; *value; value++) {
		if (is_visible(*value) && *value != '%') {
			reel_buffer_char(out, *value);
		} else {
			reel_buffer_char(out, '%');
			reel_buffer_hex(out, (uint8_t)*value, 2, '0');
		}
	}
}

void reel_message_number(struct reel_buffer *out, const char *name, uint64_t value)
{
	reel_buffer_printf(out, " %s=", name);
	reel_buffer_decimal(out, value, 0, ' ');
}

void reel_message_copy_fields(struct reel_buffer *out, const struct reel_message *message, const char *except)
{
	for (size_t i = 0; i < message->count; i++)
		if (!except || strcmp(message->fields[i].name, except) != 0)
			reel_message_text(out, message->fields[i].name, message->fields[i].value);
}

void reel_message_end(struct reel_buffer *out)
{
	reel_buffer_char(out, '\n');
}
