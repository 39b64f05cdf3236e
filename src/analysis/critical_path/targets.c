#include "analysis/critical_path/targets.h"

static bool comes_before(const struct reel_explained_case *a, const struct reel_explained_case *b)
{
	if (a->duration != b->duration)
		return a->duration > b->duration;
	return a->start != b->start ? a->start < b->start : a->party.tid < b->party.tid;
}

bool reel_targets_offer(struct reel_targets *targets, size_t limit, const struct reel_target *target)
{
	if (!reel_vec_push(targets, *target))
		return false;
	size_t at = targets->count - 1;
	for (; at && comes_before(&target->item, &targets->items[at - 1].item); at--)
		targets->items[at] = targets->items[at - 1];
	targets->items[at] = *target;
	targets->count = REEL_MIN(targets->count, limit);
	return true;
}
