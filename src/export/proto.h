/* Writes protocol buffers. */
#pragma once

#include "base/varint.h"

void reel_proto_number(struct reel_buffer *out, uint32_t field, uint64_t value);
/** Escaped as for a line of text, which also makes it well-formed UTF-8. */
void reel_proto_text(struct reel_buffer *out, uint32_t field, const char *text, size_t length);
void reel_proto_string(struct reel_buffer *out, uint32_t field, const char *text);

/** Starts a message, a string or packed numbers. Append the content, and give the result to reel_proto_close. */
size_t reel_proto_open(struct reel_buffer *out, uint32_t field);
void reel_proto_close(struct reel_buffer *out, size_t start);

/** For an int32 field, such as a pid where REEL_NO_ID is -1. */
static inline void reel_proto_int32(struct reel_buffer *out, uint32_t field, uint32_t value)
{
	reel_proto_number(out, field, (uint64_t)(int64_t)(int32_t)value);
}
