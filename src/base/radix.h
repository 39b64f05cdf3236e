/* Sorts pairs by a 64-bit key, for arrays where qsort's calls would show in a profile. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct reel_pair {
	uint64_t key, value;
};

/** Ascending; equal keys keep their order. False when memory runs out. */
bool reel_radix_sort(struct reel_pair *pairs, size_t count);
