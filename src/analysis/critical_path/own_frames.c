#include "analysis/critical_path/own_frames.h"

#include "analysis/own_code.h"

static uint32_t build(struct reel_history *history, uint32_t stack)
{
	REEL_LOCAL(reel_numbers) path = { 0 };
	if (!reel_stacks_path(&history->stacks, stack, &path))
		return REEL_STACK_NONE;
	bool has_script = false;
	REEL_EACH(place, &path)
		has_script |= reel_function_is_scripted(reel_location_function(&history->stacks, *place));
	uint32_t own = REEL_STACK_ROOT;
	const struct reel_function *caller = NULL;
	for (size_t i = path.count; i--;) {
		const struct reel_function *function = reel_location_function(&history->stacks, path.items[i]);
		if (function == caller || !(has_script ? reel_function_is_scripted(function) :
							 function->is_known && reel_function_is_programs(function)))
			continue;
		own = reel_stacks_child(&history->stacks, own, reel_stacks_location(&history->stacks, function));
		caller = function;
	}
	return own;
}

uint32_t reel_own_stack(struct reel_history *history, uint32_t stack)
{
	const union reel_value *known = reel_table_find(&history->own_stacks, stack);
	if (known)
		return (uint32_t)known->number;
	uint32_t own = build(history, stack);
	union reel_value *slot = own == REEL_STACK_NONE ? NULL : reel_table_put(&history->own_stacks, stack);
	history->failed |= !slot;
	if (!slot)
		return REEL_STACK_ROOT;
	slot->number = own;
	return own;
}
