#include "base/radix.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

enum { DIGIT_BITS = 10, DIGITS = 1 << DIGIT_BITS };

bool reel_radix_sort(struct reel_pair *pairs, size_t count)
{
	uint64_t differing = 0;
	for (size_t i = 1; i < count; i++)
		differing |= pairs[i].key ^ pairs[0].key;
	if (!differing)
		return true;
	REEL_AUTO_FREE struct reel_pair *scratch = reallocarray(NULL, count, sizeof *pairs);
	if (!scratch)
		return false;
	struct reel_pair *from = pairs, *to = scratch;
	// Each round takes the next digit that starts at a bit in which some keys differ.
	for (unsigned shift; differing; differing &= ~((uint64_t)(DIGITS - 1) << shift)) {
		size_t starts[DIGITS + 1] = { 0 };
		shift = __builtin_ctzll(differing);
		for (size_t i = 0; i < count; i++)
			starts[(from[i].key >> shift) % DIGITS + 1]++;
		for (size_t digit = 1; digit < DIGITS; digit++)
			starts[digit] += starts[digit - 1];
		for (size_t i = 0; i < count; i++)
			to[starts[(from[i].key >> shift) % DIGITS]++] = from[i];
		struct reel_pair *sorted = to;
		to = from;
		from = sorted;
	}
	if (from != pairs)
		memcpy(pairs, from, count * sizeof *pairs);
	return true;
}
