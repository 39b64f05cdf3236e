/* Reads untrusted bytes in either byte order. A short read yields zeros and marks the cursor failed. */
#pragma once

#include <string.h>

#include "base/arith.h"

#define REEL_HOST_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

/** Borrowed bytes. */
struct reel_bytes {
	const uint8_t *data;
	size_t size;
};

/* Unchecked and unaligned access, for offsets that were checked against a layout. */
#define REEL_DEFINE_ACCESS(bits)                                                                                       \
	REEL_INLINE uint##bits##_t reel_load##bits(const void *at, bool swap)                                          \
	{                                                                                                              \
		uint##bits##_t value;                                                                                  \
		memcpy(&value, at, sizeof value);                                                                      \
		return REEL_UNLIKELY(swap) ? __builtin_bswap##bits(value) : value;                                     \
	}                                                                                                              \
	REEL_INLINE void reel_store##bits(void *at, uint##bits##_t value, bool swap)                                   \
	{                                                                                                              \
		value = REEL_UNLIKELY(swap) ? __builtin_bswap##bits(value) : value;                                    \
		memcpy(at, &value, sizeof value);                                                                      \
	}
REEL_DEFINE_ACCESS(16)
REEL_DEFINE_ACCESS(32)
REEL_DEFINE_ACCESS(64)

struct reel_cursor {
	const uint8_t *at; // Borrowed.
	size_t left;
	bool swap, failed;
};

static inline struct reel_cursor reel_cursor_make(const void *data, size_t size, bool swap)
{
	return (struct reel_cursor){ .at = data, .left = size, .swap = swap };
}

/** The next `count` items of `item_size` bytes; empty if they are not all there. */
static inline struct reel_bytes reel_cursor_array(struct reel_cursor *cursor, uint64_t count, size_t item_size)
{
	struct reel_bytes taken = { cursor->at, 0 };
	if (REEL_UNLIKELY(__builtin_mul_overflow(count, item_size, &taken.size) || taken.size > cursor->left)) {
		cursor->failed = true;
		cursor->left = 0;
		taken.size = 0;
	} else if (taken.size) {
		cursor->at += taken.size;
		cursor->left -= taken.size;
	}
	return taken;
}

static inline struct reel_bytes reel_cursor_bytes(struct reel_cursor *cursor, uint64_t size)
{
	return reel_cursor_array(cursor, size, 1);
}

static inline uint8_t reel_cursor_u8(struct reel_cursor *cursor)
{
	struct reel_bytes bytes = reel_cursor_bytes(cursor, 1);
	return bytes.size ? *bytes.data : 0;
}

#define REEL_DEFINE_CURSOR_READ(bits)                                                                                  \
	static inline uint##bits##_t reel_cursor_u##bits(struct reel_cursor *cursor)                                   \
	{                                                                                                              \
		struct reel_bytes bytes = reel_cursor_bytes(cursor, (bits) / 8);                                       \
		return bytes.size ? reel_load##bits(bytes.data, cursor->swap) : 0;                                     \
	}
REEL_DEFINE_CURSOR_READ(16)
REEL_DEFINE_CURSOR_READ(32)
REEL_DEFINE_CURSOR_READ(64)

/** A NUL-terminated string, in place. "" and failure if there is no NUL. */
static inline const char *reel_cursor_string(struct reel_cursor *cursor)
{
	size_t length = cursor->left ? strnlen((const char *)cursor->at, cursor->left) : 0;
	struct reel_bytes bytes = reel_cursor_bytes(cursor, (uint64_t)length + 1);
	return bytes.size ? (const char *)bytes.data : "";
}
