/* Builds bytes or text in memory. A zeroed buffer is empty. Appends do not report failure: check once at the end. */
#pragma once

#include <stdarg.h>

#include "base/cursor.h"
#include "base/error.h"

struct reel_buffer {
	uint8_t *data; // Owned.
	size_t size, capacity;
	bool swap;   // Integers are appended in the other byte order.
	bool failed; // Memory ran out, so the content is incomplete.
};

bool reel_buffer_grow(struct reel_buffer *buffer, size_t more);
void reel_buffer_release(struct reel_buffer *buffer);

/** Room for `more` bytes at the end, without counting them; NULL when memory runs out. */
static inline uint8_t *reel_buffer_room(struct reel_buffer *buffer, size_t more)
{
	if (REEL_UNLIKELY(more >= buffer->capacity - buffer->size) && !reel_buffer_grow(buffer, more))
		return NULL;
	return buffer->data + buffer->size;
}

static inline void reel_buffer_add(struct reel_buffer *buffer, const void *data, size_t size)
{
	uint8_t *room = reel_buffer_room(buffer, size);
	if (REEL_LIKELY(room && size)) {
		memcpy(room, data, size);
		buffer->size += size;
	}
}

static inline struct reel_error *reel_buffer_check(const struct reel_buffer *buffer)
{
	return buffer->failed ? reel_error_nomem() : NULL;
}

static inline struct reel_bytes reel_buffer_bytes(const struct reel_buffer *buffer)
{
	return (struct reel_bytes){ buffer->data, buffer->size };
}

void reel_buffer_fill(struct reel_buffer *buffer, int byte, size_t count);
/** Removes the first `count` bytes. */
void reel_buffer_consume(struct reel_buffer *buffer, size_t count);

/* Binary */

void reel_buffer_u16(struct reel_buffer *buffer, uint16_t value);
void reel_buffer_u32(struct reel_buffer *buffer, uint32_t value);
void reel_buffer_u64(struct reel_buffer *buffer, uint64_t value);

/* Text. Names from a recording go through base/escape.h instead. */

static inline void reel_buffer_char(struct reel_buffer *buffer, char character)
{
	reel_buffer_add(buffer, &character, 1);
}

/** Without the NUL. */
static inline void reel_buffer_text(struct reel_buffer *buffer, const char *text)
{
	reel_buffer_add(buffer, text, strlen(text));
}

REEL_PRINTF(2, 3) void reel_buffer_printf(struct reel_buffer *buffer, const char *format, ...);
REEL_PRINTF(2, 0) void reel_buffer_vprintf(struct reel_buffer *buffer, const char *format, va_list arguments);
/** Both are several times as fast as printf. They pad on the left with `pad` to at least `width`. */
void reel_buffer_decimal(struct reel_buffer *buffer, uint64_t value, unsigned width, char pad);
void reel_buffer_hex(struct reel_buffer *buffer, uint64_t value, unsigned width, char pad);
/** The content as a string, until the next change. "" if the buffer failed. */
const char *reel_buffer_string(struct reel_buffer *buffer);
