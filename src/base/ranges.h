/* Sets of numbers written as lists, such as the CPUs "0-3,8". A zeroed set is empty. */
#pragma once

#include "base/buffer.h"
#include "base/vec.h"

struct reel_number_range {
	uint32_t first, last; // Inclusive.
};

struct reel_ranges {
	REEL_VEC(struct reel_number_range) ranges; // Ascending, and apart from each other.
};

bool reel_ranges_add(struct reel_ranges *set, uint32_t first, uint32_t last);
/** Adds the numbers of a list, none above `max`. Blanks around them, and an empty list, are allowed. */
struct reel_error *reel_ranges_parse(struct reel_ranges *set, const char *list, uint32_t max);
bool reel_ranges_has(const struct reel_ranges *set, uint32_t number);
uint64_t reel_ranges_count(const struct reel_ranges *set);
void reel_ranges_print(const struct reel_ranges *set, struct reel_buffer *out);
void reel_ranges_release(struct reel_ranges *set);
