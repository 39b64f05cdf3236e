/* Hexadecimal numbers in symbol lists, which have too many lines for strtoull. */
#pragma once

#include <string.h>

#include "base/arith.h"

/** Reads a number after an optional 0x, and moves *text past it. The text must end in a non-digit. */
static inline bool reel_hex_read(char **text, uint64_t *value)
{
	char *start = *text + ((*text)[0] == '0' && ((*text)[1] | ' ') == 'x' ? 2 : 0), *at = start;
	uint64_t sum = 0;
	for (; ((unsigned)(*at - '0') < 10) | ((unsigned)((*at | ' ') - 'a') < 6); at++)
		sum = sum << 4 | (uint64_t)((*at & 0xf) + 9 * (*at >> 6));
	*text = at;
	*value = sum;
	return at > start && (at - start <= 16 || at - start - strspn(start, "0") <= 16);
}
