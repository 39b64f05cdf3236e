#include "format/probe_format.h"

#include <ctype.h>
#include <inttypes.h>

#define MAX_FORMAT_NAME 200

static const char *const kinds[] = { "", "uprobe", "uretprobe", "usdt", "unwind", "kprobe", "kretprobe" };

const char *reel_probe_kind_name(enum reel_probe_kind kind)
{
	return kinds[kind];
}

enum reel_probe_kind reel_probe_kind_of_text(const char *text)
{
	for (enum reel_probe_kind kind = REEL_UPROBE; kind < REEL_COUNT(kinds); kind++)
		if (!strncmp(text, kinds[kind], strlen(kinds[kind])) && text[strlen(kinds[kind])] == ':')
			return kind;
	return REEL_NOT_A_PROBE;
}

enum reel_probe_kind reel_probe_kind_of_event(const struct reel_event *event)
{
	for (enum reel_probe_kind kind = REEL_UPROBE; event->tracepoint && kind < REEL_COUNT(kinds); kind++)
		if (!strcmp(event->tracepoint->system, kinds[kind]))
			return kind;
	return REEL_NOT_A_PROBE;
}

size_t reel_braces_length(const char *text, size_t at)
{
	size_t depth = 0;
	for (size_t end = at; text[at] == '{' && text[end]; end++) {
		depth += (text[end] == '{') - (text[end] == '}');
		if (!depth)
			return end + 1 - at;
	}
	return 0;
}

const char *reel_probe_arguments(const char *text)
{
	enum reel_probe_kind kind = reel_probe_kind_of_text(text);
	if (!kind)
		return NULL;
	size_t at = strlen(kinds[kind]) + 1;
	if (kind < REEL_KPROBE)
		at += strcspn(text + at, ":");
	for (int depth = 0; text[at]; at += REEL_MAX(reel_braces_length(text, at), 1)) {
		depth += (text[at] == '<' || text[at] == '[') - (text[at] == '>' || text[at] == ']');
		if (text[at] == '{' && text[at - 1] != ':' && depth <= 0)
			return text + at;
	}
	return NULL;
}

size_t reel_event_text_length(const char *text, const char *stops)
{
	bool is_probe = reel_probe_kind_of_text(text);
	size_t length = 0;
	while (text[length] && !isspace((unsigned char)text[length]) && strncmp(text + length, "->", 2) != 0) {
		const char *receiver_end = !strncmp(text + length, ".(", 2) ? strchr(text + length, ')') : NULL;
		if (is_probe && receiver_end) // A Go method, as in "main.(*Cart).Add".
			length = (size_t)(receiver_end + 1 - text);
		else if (!strchr(stops, text[length]))
			length += is_probe ? REEL_MAX(reel_braces_length(text, length), 1) : 1;
		else
			break;
	}
	return length;
}

char *reel_event_name_of_text(const char *text)
{
	char *name = strdup(text);
	const char *arguments = name ? reel_probe_arguments(text) : NULL;
	if (arguments) {
		const char *rest = arguments + reel_braces_length(arguments, 0);
		memcpy(name + (arguments - text), rest, strlen(rest) + 1);
	}
	return name;
}

void reel_format_begin(struct reel_buffer *format, const char *name, uint64_t id)
{
	reel_buffer_text(format, "name: ");
	for (size_t i = 0; name[i] && i < MAX_FORMAT_NAME; i++)
		reel_buffer_char(format, isalnum((unsigned char)name[i]) ? name[i] : '_');
	reel_buffer_printf(format, "\nID: %" PRIu64 "\nformat:\n", id);
}

void reel_format_field(struct reel_buffer *format, const char *type, const char *name, size_t offset, size_t size,
		       bool is_signed)
{
	reel_buffer_printf(format, "\tfield:%s %s;\toffset:%zu;\tsize:%zu;\tsigned:%d;\n", type, name, offset, size,
			   is_signed);
}
