#include "base/buffer.h"

#include <stdio.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 120 };

/* There is always a byte to spare, for the NUL of reel_buffer_string. */
bool reel_buffer_grow(struct reel_buffer *buffer, size_t more)
{
	size_t capacity = REEL_MAX(buffer->size + more + 1, buffer->capacity + buffer->capacity / 2 + FIRST_CAPACITY);
	uint8_t *data = more < SIZE_MAX / 2 ? realloc(buffer->data, capacity) : NULL;
	if (!data) {
		buffer->failed = true;
		return false;
	}
	buffer->data = data;
	buffer->capacity = capacity;
	return true;
}

void reel_buffer_release(struct reel_buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct reel_buffer){ .swap = buffer->swap };
}

void reel_buffer_fill(struct reel_buffer *buffer, int byte, size_t count)
{
	uint8_t *room = reel_buffer_room(buffer, count);
	if (room) {
		memset(room, byte, count);
		buffer->size += count;
	}
}

void reel_buffer_consume(struct reel_buffer *buffer, size_t count)
{
	count = REEL_MIN(count, buffer->size);
	buffer->size -= count;
	if (count && buffer->size)
		memmove(buffer->data, buffer->data + count, buffer->size);
}

void reel_buffer_u16(struct reel_buffer *buffer, uint16_t value)
{
	reel_store16(&value, value, buffer->swap);
	reel_buffer_add(buffer, &value, sizeof value);
}

void reel_buffer_u32(struct reel_buffer *buffer, uint32_t value)
{
	reel_store32(&value, value, buffer->swap);
	reel_buffer_add(buffer, &value, sizeof value);
}

void reel_buffer_u64(struct reel_buffer *buffer, uint64_t value)
{
	reel_store64(&value, value, buffer->swap);
	reel_buffer_add(buffer, &value, sizeof value);
}

void reel_buffer_vprintf(struct reel_buffer *buffer, const char *format, va_list arguments)
{
	for (size_t wanted = FIRST_CAPACITY; reel_buffer_room(buffer, wanted);) {
		size_t room = buffer->capacity - buffer->size;
		va_list copy;
		va_copy(copy, arguments);
		int length = vsnprintf((char *)buffer->data + buffer->size, room, format, copy);
		va_end(copy);
		if (length < 0) {
			buffer->failed = true;
			return;
		}
		if ((size_t)length < room) {
			buffer->size += length;
			return;
		}
		wanted = length;
	}
}

void reel_buffer_printf(struct reel_buffer *buffer, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	reel_buffer_vprintf(buffer, format, arguments);
	va_end(arguments);
}

/* Appends the padding and room for the digits, and gives their end. */
static uint8_t *add_number_room(struct reel_buffer *buffer, unsigned digits, unsigned width, char pad)
{
	enum { SHORT = 16 };
	size_t size = REEL_MAX(digits, width);
	uint8_t *room = reel_buffer_room(buffer, size + SHORT);
	if (!room)
		return NULL;
	if (size - digits <= SHORT)
		memset(room, pad, SHORT); // A fixed size is one store instead of a call.
	else
		memset(room, pad, size - digits);
	buffer->size += size;
	return room + size;
}

void reel_buffer_decimal(struct reel_buffer *buffer, uint64_t value, unsigned width, char pad)
{
	enum { MOST_DIGITS = 20 };
	unsigned digits = 1;
	for (uint64_t bound = 10; digits < MOST_DIGITS && value >= bound; bound *= 10)
		digits++;
	uint8_t *end = add_number_room(buffer, digits, width, pad);
	for (; end && digits; digits--, value /= 10)
		*--end = '0' + value % 10;
}

void reel_buffer_hex(struct reel_buffer *buffer, uint64_t value, unsigned width, char pad)
{
	unsigned digits = (67 - __builtin_clzll(value | 1)) / 4;
	uint8_t *end = add_number_room(buffer, digits, width, pad);
	for (; end && digits; digits--, value >>= 4)
		*--end = "0123456789abcdef"[value & 15];
}

const char *reel_buffer_string(struct reel_buffer *buffer)
{
	if (buffer->failed || !reel_buffer_room(buffer, 0))
		return "";
	buffer->data[buffer->size] = '\0';
	return (const char *)buffer->data;
}
