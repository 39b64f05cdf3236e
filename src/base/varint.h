/* LEB128 numbers, as protocol buffers and the page's columns hold them. */
#pragma once

#include "base/buffer.h"

enum { REEL_VARINT_MAX_SIZE = 10 };

/** Gives the number of bytes. */
static inline size_t reel_varint_store(uint8_t *at, uint64_t value)
{
	size_t size = 0;
	for (; value >= 0x80; value >>= 7)
		at[size++] = (uint8_t)value | 0x80;
	at[size++] = (uint8_t)value;
	return size;
}

static inline void reel_varint_add(struct reel_buffer *out, uint64_t value)
{
	uint8_t *room = reel_buffer_room(out, REEL_VARINT_MAX_SIZE);
	if (room)
		out->size += reel_varint_store(room, value);
}

/** Makes small negative numbers small: 0, -1, 1, -2 become 0, 1, 2, 3. */
static inline uint64_t reel_zigzag(uint64_t value)
{
	return value << 1 ^ -(value >> 63);
}
