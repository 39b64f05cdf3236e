/* Looks for a name in a fixed list. */
#pragma once

#include <string.h>

#include "base/arith.h"

static inline bool reel_starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static inline bool reel_list_matches(const char *text, const char *const *list, size_t count, bool as_prefixes)
{
	for (size_t i = 0; i < count; i++)
		if (as_prefixes ? reel_starts_with(text, list[i]) : !strcmp(text, list[i]))
			return true;
	return false;
}

/** Both take an array, not a pointer. */
#define reel_is_one_of(text, names) reel_list_matches(text, names, REEL_COUNT(names), false)
#define reel_starts_with_any(text, prefixes) reel_list_matches(text, prefixes, REEL_COUNT(prefixes), true)
