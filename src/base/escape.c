#include "base/escape.h"

/* Gives the length of the sequence, or 0 if it is malformed, overlong or a surrogate. */
static size_t decode(const uint8_t *text, size_t size, uint32_t *point)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	*point = text[0];
	if (text[0] < 0x80)
		return 1;
	size_t length = text[0] >= 0xf8 ? 0 : text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : text[0] >= 0xc0 ? 2 : 0;
	if (!length || length > size)
		return 0;
	*point &= 0x7fU >> length;
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		*point = *point << 6 | (text[i] & 0x3f);
	}
	return *point < least[length] || *point > 0x10ffff || (*point >= 0xd800 && *point <= 0xdfff) ? 0 : length;
}

/* C0 and C1 controls, line and paragraph separators, and the marks that reverse the direction of text. */
static bool is_control(uint32_t point)
{
	return point < 0x20 || (point >= 0x7f && point < 0xa0) || (point >= 0x2028 && point <= 0x202e) ||
	       (point >= 0x2066 && point <= 0x2069);
}

void reel_escape_text(struct reel_buffer *out, const char *text, size_t length)
{
	const uint8_t *bytes = (const uint8_t *)text;
	size_t plain = 0;
	for (size_t at = 0; at < length;) {
		if (REEL_LIKELY(bytes[at] >= 0x20 && bytes[at] < 0x7f)) {
			at++;
			continue;
		}
		uint32_t point;
		size_t size = decode(bytes + at, length - at, &point);
		if (size && !is_control(point)) {
			at += size;
			continue;
		}
		reel_buffer_add(out, text + plain, at - plain);
		reel_buffer_text(out, "\\x");
		reel_buffer_hex(out, bytes[at], 2, '0');
		plain = ++at;
	}
	if (length)
		reel_buffer_add(out, text + plain, length - plain);
}

void reel_escape_name(struct reel_buffer *out, const char *name)
{
	reel_escape_text(out, name, strlen(name));
}

void reel_escape_json(struct reel_buffer *out, const char *text, size_t length)
{
	const uint8_t *bytes = (const uint8_t *)text;
	size_t plain = 0;
	reel_buffer_char(out, '"');
	for (size_t at = 0; at < length;) {
		uint32_t point = bytes[at];
		size_t size = REEL_LIKELY(point < 0x80) ? 1 : decode(bytes + at, length - at, &point);
		bool is_quoting = point == '"' || point == '\\';
		// Inside a script element, only "</" and "<!" mean anything.
		bool is_markup = point == '<' && at + 1 < length && (text[at + 1] == '/' || text[at + 1] == '!');
		if (REEL_LIKELY(size && !is_quoting && !is_markup && !is_control(point))) {
			at += size;
			continue;
		}
		reel_buffer_add(out, text + plain, at - plain);
		reel_buffer_char(out, '\\');
		reel_buffer_char(out, is_quoting ? (char)point : 'u');
		if (!is_quoting)
			reel_buffer_hex(out, size ? point : 0xfffd, 4, '0');
		at += size ? size : 1;
		plain = at;
	}
	if (length)
		reel_buffer_add(out, text + plain, length - plain);
	reel_buffer_char(out, '"');
}

void reel_escape_shell(struct reel_buffer *out, const char *text)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";
	if (*text && !text[strspn(text, plain)]) {
		reel_buffer_text(out, text);
		return;
	}
	reel_buffer_char(out, '\'');
	for (; *text; text++) {
		if (*text == '\'')
			reel_buffer_text(out, "'\\''");
		else
			reel_buffer_char(out, *text);
	}
	reel_buffer_char(out, '\'');
}
