#include "expr/glob.h"

/** Where the set that opens at `at` closes, or 0 if it never does. */
static size_t set_end(struct reel_bytes pattern, size_t at)
{
	at++;
	if (at < pattern.size && (pattern.data[at] == '!' || pattern.data[at] == '^'))
		at++;
	for (at++; at < pattern.size; at++) // The first member can be a ']'.
		if (pattern.data[at] == ']')
			return at;
	return 0;
}

static bool set_has(const uint8_t *at, const uint8_t *end, uint8_t byte)
{
	bool inverted = *at == '!' || *at == '^';
	for (at += inverted; at < end; at++) {
		uint8_t low = *at;
		if (at + 2 < end && at[1] == '-')
			at += 2;
		if (low <= byte && byte <= *at)
			return !inverted;
	}
	return inverted;
}

/** Moves *at past one element of the pattern, and tells whether that matches `byte`. */
static bool element_matches(struct reel_bytes pattern, size_t *at, uint8_t byte)
{
	size_t start = (*at)++;
	uint8_t element = pattern.data[start];
	size_t end = element == '[' ? set_end(pattern, start) : 0;
	if (end) {
		*at = end + 1;
		return set_has(pattern.data + start + 1, pattern.data + end, byte);
	}
	if (element == '\\' && *at < pattern.size)
		return pattern.data[(*at)++] == byte;
	return element == '?' || element == byte;
}

bool reel_glob_matches(struct reel_bytes pattern, struct reel_bytes text)
{
	// Only the latest star ever needs to take more, so there is no exponential search.
	size_t at = 0, taken = 0, after_star = 0, star_took = 0;
	while (taken < text.size) {
		if (at < pattern.size && pattern.data[at] == '*') {
			after_star = ++at;
			star_took = taken;
		} else if (at < pattern.size && element_matches(pattern, &at, text.data[taken])) {
			taken++;
		} else if (after_star) {
			at = after_star;
			taken = ++star_took;
		} else {
			return false;
		}
	}
	while (at < pattern.size && pattern.data[at] == '*')
		at++;
	return at == pattern.size;
}
