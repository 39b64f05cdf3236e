#include "text/text.h"

#include <stdlib.h>

#include "base/escape.h"

static bool is_printable_ascii(const uint8_t *text, size_t size)
{
	const uint64_t ones = UINT64_MAX / UINT8_MAX;
	uint64_t odd = 0;
	size_t at = 0;
	// A byte below ' ' borrows into its top bit, and one above '~' has it or carries into it.
	for (; at + 8 <= size; at += 8) {
		uint64_t word = reel_load64(text + at, false);
		odd |= (word - ones * ' ') | (word + ones) | word;
	}
	for (; at < size; at++)
		odd |= text[at] < ' ' || text[at] > '~' ? 0x80 : 0;
	return !(odd & ones * 0x80);
}

void reel_text_escape_from(struct reel_buffer *out, size_t start)
{
	if (out->size == start || is_printable_ascii(out->data + start, out->size - start))
		return;
	REEL_LOCAL(reel_buffer) escaped = { 0 };
	reel_escape_text(&escaped, (const char *)out->data + start, out->size - start);
	out->size = start;
	out->failed |= escaped.failed;
	reel_buffer_add(out, escaped.data, escaped.size);
}

void reel_text_name(struct reel_buffer *out, const char *name, size_t width)
{
	size_t length = strlen(name);
	if (length < width)
		reel_buffer_fill(out, ' ', width - length);
	if (is_printable_ascii((const uint8_t *)name, length))
		reel_buffer_add(out, name, length);
	else
		reel_escape_text(out, name, length);
}

void reel_text_signed(struct reel_buffer *out, int64_t value, int width)
{
	if (REEL_LIKELY(value >= 0 && width >= 0))
		reel_buffer_decimal(out, (uint64_t)value, (unsigned)width, ' ');
	else
		reel_buffer_printf(out, "%*lld", width, (long long)value);
}

void reel_text_hex(struct reel_buffer *out, uint64_t value)
{
	if (value)
		reel_buffer_text(out, "0x");
	reel_buffer_hex(out, value, 0, ' ');
}

void reel_text_time(struct reel_buffer *out, uint64_t ns, bool in_ns)
{
	uint64_t fraction = ns % REEL_SECONDS(1);
	reel_buffer_decimal(out, ns / REEL_SECONDS(1), 5, ' ');
	reel_buffer_char(out, '.');
	reel_buffer_decimal(out, in_ns ? fraction : fraction / REEL_US(1), in_ns ? 9 : 6, '0');
}

void reel_text_hide_separator(struct reel_buffer *out, size_t start, const char *separator)
{
	for (size_t i = start; i < out->size; i++)
		if (out->data[i] == (uint8_t)separator[0])
			out->data[i] = '.';
}
