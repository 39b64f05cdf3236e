#include "analysis/profile/sums.h"

bool reel_sums_merge(struct reel_inline_table *into, const struct reel_inline_table *from)
{
	// Room for all at once: keys come in the order of their hash, and would crowd one end of a smaller table.
	if (!reel_sums_reserve(into, reel_sub_saturating(from->count, into->count)))
		return false;
	size_t fresh = 0;
	REEL_EACH_SLOT(struct reel_sum, sum, from)
		fresh += !reel_sums_slot(into, sum->key)->key;
	if (!reel_sums_reserve(into, fresh))
		return false;
	REEL_EACH_SLOT(struct reel_sum, sum, from)
		reel_sums_add(into, sum->key, sum->cost);
	return true;
}
