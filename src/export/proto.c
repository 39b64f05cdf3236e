#include "export/proto.h"

#include "base/escape.h"

enum { WIRE_VARINT = 0, WIRE_LENGTH = 2, WIRE_BITS = 3 };

void reel_proto_number(struct reel_buffer *out, uint32_t field, uint64_t value)
{
	reel_varint_add(out, field << WIRE_BITS | WIRE_VARINT);
	reel_varint_add(out, value);
}

size_t reel_proto_open(struct reel_buffer *out, uint32_t field)
{
	reel_varint_add(out, field << WIRE_BITS | WIRE_LENGTH);
	reel_buffer_char(out, 0); // Most lengths fit in one byte.
	return out->size;
}

void reel_proto_close(struct reel_buffer *out, size_t start)
{
	uint8_t length[REEL_VARINT_MAX_SIZE];
	size_t content = out->size - start, size = reel_varint_store(length, content);
	if (size > 1)
		reel_buffer_fill(out, 0, size - 1);
	if (out->failed)
		return;
	if (size > 1)
		memmove(out->data + start + size - 1, out->data + start, content);
	memcpy(out->data + start - 1, length, size);
}

void reel_proto_text(struct reel_buffer *out, uint32_t field, const char *text, size_t length)
{
	size_t start = reel_proto_open(out, field);
	reel_escape_text(out, text, length);
	reel_proto_close(out, start);
}

void reel_proto_string(struct reel_buffer *out, uint32_t field, const char *text)
{
	reel_proto_text(out, field, text, strlen(text));
}
