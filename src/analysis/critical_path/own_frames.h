/* The part of a history's stacks that is the program's own. */
#pragma once

#include "analysis/critical_path/history.h"

/** The stack with only its own frames, and with recursion shown once. In an interpreter, those are the script's. */
uint32_t reel_own_stack(struct reel_history *history, uint32_t stack);

static inline uint32_t reel_stack_parent(const struct reel_history *history, uint32_t stack)
{
	return history->stacks.nodes.items[stack].parent;
}

static inline const struct reel_function *reel_stack_function(const struct reel_history *history, uint32_t stack)
{
	return reel_location_function(&history->stacks, history->stacks.nodes.items[stack].place);
}
