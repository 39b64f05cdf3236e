/* Small arithmetic that every layer needs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define REEL_COUNT(array) (sizeof(array) / sizeof((array)[0]))
/** Both evaluate their arguments twice. */
#define REEL_MIN(a, b) ((a) < (b) ? (a) : (b))
#define REEL_MAX(a, b) ((a) > (b) ? (a) : (b))
/** -1, 0 or 1, for qsort. */
#define REEL_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define REEL_LIKELY(x) __builtin_expect(!!(x), 1)
#define REEL_UNLIKELY(x) __builtin_expect(!!(x), 0)
#define REEL_INLINE static inline __attribute__((always_inline))
#define REEL_CONTAINER(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

#define REEL_MAX_CPUS 65536

#define REEL_US(n) (UINT64_C(1000) * (n))
#define REEL_MS(n) (UINT64_C(1000000) * (n))
#define REEL_SECONDS(n) (UINT64_C(1000000000) * (n))
#define REEL_KIB(n) ((size_t)(n) << 10)
#define REEL_MIB(n) ((size_t)(n) << 20)

static inline uint64_t reel_align8(uint64_t size)
{
	return (size + 7) & ~UINT64_C(7);
}

static inline uint64_t reel_add_saturating(uint64_t a, uint64_t b)
{
	return a + b < a ? UINT64_MAX : a + b;
}

/** a - b, or 0 where b is larger. */
static inline uint64_t reel_sub_saturating(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

/** Spreads the bits of a word, for hash tables. */
static inline uint64_t reel_hash_word(uint64_t word)
{
	word = (word ^ word >> 32) * UINT64_C(0xd6e8feb86659fd93);
	return word ^ word >> 32;
}
