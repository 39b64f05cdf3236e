#include "daemon/ini.h"

#include <iconv.h>
#include <stdlib.h>

#define BLANKS " \t\f\v"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

/** Windows programs save "Unicode" as UTF-16 with a byte-order mark. Anything else is taken as UTF-8. */
static struct reel_error *to_utf8(struct reel_bytes content, struct reel_buffer *text)
{
	if (content.size < 2 ||
	    (memcmp(content.data, "\xff\xfe", 2) != 0 && memcmp(content.data, "\xfe\xff", 2) != 0)) {
		reel_buffer_add(text, content.data, content.size);
		return reel_buffer_check(text);
	}
	size_t capacity = 2 * content.size, room = capacity;
	char *from = (char *)content.data, *to = (char *)reel_buffer_room(text, capacity);
	REEL_TRY_ALLOC(to);
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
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
		} else {
			*to++ = *from++;
		}
	}
	*to = '\0';
}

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

/** Gives the section's name, inside `text`; or NULL. */
static char *parse_section(char *text)
{
	char *end = strchr(text, ']');
	const char *rest = end ? trim(end + 1) : "";
	if (!end || end == text + 1 || (*rest && *rest != '#' && *rest != ';'))
		return NULL;
	*end = '\0';
	return trim(text + 1);
}

static void parse_setting(char *text, struct reel_ini_line *line)
{
	char *sign = strpbrk(text, "=:");
	line->key = line->value = "";
	if (!sign || sign == text) {
		line->problem = "expected KEY = VALUE; to continue a line, end it with \\";
		return;
	}
	*sign = '\0';
	line->key = trim(text);
	line->value = trim(sign + 1);
}

struct reel_error *reel_ini_read(struct reel_bytes content, reel_ini_fn *visit, void *context)
{
	REEL_LOCAL(reel_buffer) text = { 0 };
	REEL_LOCAL(reel_buffer) joined = { 0 };
	REEL_TRY(to_utf8(content, &text));
	if (strlen(reel_buffer_string(&text)) != text.size)
		return reel_error_new(REEL_ERR_CORRUPT,
				      "it holds NUL bytes, as UTF-16 without a byte-order mark does; save it as UTF-8");
	REEL_AUTO_FREE char *copy = strdup(reel_buffer_string(&text));
	REEL_TRY_ALLOC(copy);
	normalise(copy);

	REEL_LOCAL(reel_buffer) section = { 0 };
	unsigned count = 0;
	for (char *rest = copy; rest;) {
		struct reel_ini_line line = { .number = count + 1 };
		take_line(&rest, &count, &joined);
		reel_buffer_char(&joined, '\0');
		REEL_TRY(reel_buffer_check(&joined));
		char *whole = trim((char *)joined.data);
		if (!*whole)
			continue;
		const char *name = *whole == '[' ? parse_section(whole) : NULL;
		if (name) {
			section.size = 0;
			reel_buffer_text(&section, name);
		} else if (*whole == '[') {
			line.problem = "expected [SECTION] alone on its line";
		} else {
			parse_setting(whole, &line);
		}
		line.section = reel_buffer_string(&section);
		REEL_TRY(reel_buffer_check(&section));
		visit(context, &line);
	}
	return NULL;
}
