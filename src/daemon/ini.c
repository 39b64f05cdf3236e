#include "daemon/ini.h"

#include <iconv.h>
#include <ini.h>
#include <stdio.h>
#include <stdlib.h>

#define BLANKS " \t\f\v"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

enum { INIH_LINE = 180, END_OF_DOS_FILE = 0x1a };

/* Encodings */

/** Windows programs save "Unicode" as UTF-16, with a mark or at least with a zero in each ASCII character. */
static const char *wide_encoding(struct reel_bytes content)
{
	if (content.size < 2)
		return NULL;
	uint8_t first = content.data[0], second = content.data[1];
	if ((first == 0xff && second == 0xfe) || (first && !second))
		return "UTF-16LE";
	return (first == 0xfe && second == 0xff) || (!first && second) ? "UTF-16BE" : NULL;
}

static struct reel_error *to_utf8(struct reel_bytes content, struct reel_buffer *text)
{
	const char *encoding = wide_encoding(content);
	if (!encoding) {
		reel_buffer_add(text, content.data, content.size);
		return reel_buffer_check(text);
	}
	size_t capacity = 2 * content.size, room = capacity;
	char *from = (char *)content.data, *to = (char *)reel_buffer_room(text, capacity);
	REEL_TRY_ALLOC(to);
	iconv_t converter = iconv_open("UTF-8", encoding);
	bool is_open = (intptr_t)converter != -1;
	bool is_converted = is_open && iconv(converter, &from, &content.size, &to, &room) != (size_t)-1;
	if (is_open)
		iconv_close(converter);
	text->size = capacity - room;
	return is_converted ? NULL : reel_error_new(REEL_ERR_CORRUPT, "it is not a text file; save it as UTF-8");
}

/** Leaves one kind of line end and one kind of blank, as text that was pasted from a page has no-break spaces. */
static void normalise(char *text)
{
	char *to = text;
	for (const char *from = text; *from;) {
		if (!strncmp(from, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK))) {
			from += strlen(BYTE_ORDER_MARK);
		} else if (!strncmp(from, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE))) {
			from += strlen(NO_BREAK_SPACE);
			*to++ = ' ';
		} else if (*from == '\r') {
			size_t returns = strspn(from, "\r");
			from += from[returns] == '\n' ? returns + 1 : 1;
			*to++ = '\n';
		} else if (*from == END_OF_DOS_FILE && !from[1]) {
			from++;
		} else {
			*to++ = *from++;
		}
	}
	*to = '\0';
}

/* Lines */

static char *trim(char *text)
{
	text += strspn(text, BLANKS);
	size_t length = strlen(text);
	while (length && strchr(BLANKS, text[length - 1]))
		length--;
	text[length] = '\0';
	return text;
}

/** Joins the lines that end in a backslash. A comment is never continued, so it hides nothing but itself. */
static void take_line(char **rest, unsigned *count, struct reel_buffer *line)
{
	line->size = 0;
	while (*rest) {
		const char *piece = trim(strsep(rest, "\n"));
		size_t length = strlen(piece);
		++*count;
		if (*piece == '#' || *piece == ';') {
			if (line->size)
				continue;
			return;
		}
		bool goes_on = length && piece[length - 1] == '\\';
		reel_buffer_add(line, piece, length - goes_on);
		if (!goes_on)
			return;
		reel_buffer_char(line, ' ');
	}
}

struct parsed {
	char section[INIH_LINE], key[INIH_LINE];
};

static int keep_names(void *context, const char *section, const char *key, const char *value)
{
	(void)value;
	struct parsed *parsed = context;
	if (*section)
		snprintf(parsed->section, sizeof parsed->section, "%s", section);
	else
		snprintf(parsed->key, sizeof parsed->key, "%s", key);
	return 1;
}

/** inih judges the start of each line. It tells of a section only through a setting in it, so a header gets one. */
static void parse_line(char *text, struct parsed *parsed, struct reel_ini_line *line)
{
	char start[INIH_LINE + sizeof "\n_="];
	snprintf(start, sizeof start, "%.*s%s", INIH_LINE - 1, text, *text == '[' ? "\n_=" : "");
	*parsed->key = '\0';
	bool is_bad = ini_parse_string(start, keep_names, parsed) != 0;
	line->section = trim(parsed->section);
	if (*text != '[') {
		// inih passes over some lines without a complaint and without a key.
		char *sign = is_bad || !*parsed->key ? NULL : strpbrk(text, "=:");
		line->key = parsed->key;
		line->value = sign ? trim(sign + 1) : "";
		line->problem = sign ? NULL : "expected KEY = VALUE; to continue a line, end it with \\";
		return;
	}
	char *end = strchr(text, ']');
	const char *rest = end ? trim(end + 1) : "";
	if (is_bad || !end || end == text + 1 || (*rest && *rest != '#' && *rest != ';')) {
		line->problem = "expected [SECTION] alone on its line";
		return;
	}
	*end = '\0';
	snprintf(parsed->section, sizeof parsed->section, "%s", trim(text + 1)); // inih keeps only 49 bytes of it.
	line->section = parsed->section;
}

struct reel_error *reel_ini_read(struct reel_bytes content, reel_ini_fn *visit, void *context)
{
	REEL_LOCAL(reel_buffer) text = { 0 };
	REEL_LOCAL(reel_buffer) joined = { 0 };
	REEL_TRY(to_utf8(content, &text));
	if (strlen(reel_buffer_string(&text)) != text.size)
		return reel_error_new(REEL_ERR_CORRUPT, "it holds a NUL byte, so it is not a text file");
	REEL_AUTO_FREE char *copy = strdup(reel_buffer_string(&text));
	REEL_TRY_ALLOC(copy);
	normalise(copy);

	struct parsed parsed = { "", "" };
	unsigned count = 0;
	for (char *rest = copy; rest;) {
		struct reel_ini_line line = { .number = count + 1 };
		take_line(&rest, &count, &joined);
		reel_buffer_char(&joined, '\0');
		REEL_TRY(reel_buffer_check(&joined));
		char *whole = trim((char *)joined.data);
		if (!*whole)
			continue;
		parse_line(whole, &parsed, &line);
		visit(context, &line);
	}
	return NULL;
}
