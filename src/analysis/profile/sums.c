#include "analysis/profile/sums.h"

#include <stdlib.h>

#include "base/pages.h"

enum { FIRST_CAPACITY = 1024 };

bool reel_sums_reserve(struct reel_sums *sums, size_t more)
{
	size_t capacity = sums->capacity ? sums->capacity : FIRST_CAPACITY;
	while (sums->count + more > capacity / 8 * 5)
		capacity *= 2;
	if (capacity == sums->capacity)
		return true;
	struct reel_sums grown = { reel_pages_new(capacity * sizeof *grown.slots), capacity, 0,
				   64 - __builtin_ctzll(capacity) };
	if (!grown.slots)
		return false;
	REEL_EACH_SUM(sum, sums)
		reel_sums_add(&grown, sum->key, sum->cost);
	reel_sums_release(sums);
	*sums = grown;
	return true;
}

bool reel_sums_merge(struct reel_sums *into, const struct reel_sums *from)
{
	// Room for all at once: keys come in the order of their hash, and would crowd one end of a smaller table.
	if (!reel_sums_reserve(into, reel_sub_saturating(from->count, into->count)))
		return false;
	size_t fresh = 0;
	REEL_EACH_SUM(sum, from)
		fresh += !reel_sums_slot(into, sum->key)->cost.samples;
	if (!reel_sums_reserve(into, fresh))
		return false;
	REEL_EACH_SUM(sum, from)
		reel_sums_add(into, sum->key, sum->cost);
	return true;
}

void reel_sums_release(struct reel_sums *sums)
{
	reel_pages_free(sums->slots, sums->capacity * sizeof *sums->slots);
	*sums = (struct reel_sums){ 0 };
}
