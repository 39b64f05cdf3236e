#include "analysis/critical_path/own_frames.h"

#include "analysis/own_code.h"

/** 0 for code that is not the program's. A stack's own frames are those of its highest rank. */
static int rank_of(const struct reel_function *function)
{
	if (!reel_function_is_scripted(function))
		return function->is_known && reel_function_is_programs(function);
	const char *path = function->dso->path;
	bool is_standard = (strstr(path, "/lib/python3") && !strstr(path, "-packages/")) || *path == '<';
	return is_standard && strcmp(path, "<string>") != 0 && strcmp(path, "<stdin>") != 0 ? 2 : 3;
}

static uint32_t build(struct reel_history *history, uint32_t stack)
{
	REEL_LOCAL(reel_numbers) path = { 0 };
	if (!reel_stacks_path(&history->stacks, stack, &path))
		return REEL_STACK_NONE;
	int highest = 1;
	REEL_EACH(place, &path) {
		int rank = rank_of(reel_location_function(&history->stacks, *place));
		highest = REEL_MAX(highest, rank);
	}
	uint32_t own = REEL_STACK_ROOT;
	const struct reel_function *caller = NULL;
	for (size_t i = path.count; i--;) {
		const struct reel_function *function = reel_location_function(&history->stacks, path.items[i]);
		if (function == caller || rank_of(function) != highest)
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
