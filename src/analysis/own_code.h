/* Tells a program's own code from the kernel's, the system libraries' and a language runtime's. */
#pragma once

#include "symbols/resolver.h"

/** It may have no name. */
bool reel_function_is_programs(const struct reel_function *function);
/** A function of an interpreted script. */
bool reel_function_is_scripted(const struct reel_function *function);
/** 3 for a script's function, 2 for the program's, 1 for any other in user space, and else 0. */
unsigned reel_function_ownership(const struct reel_function *function);
/** The index of the innermost of the frames with the highest ownership. */
size_t reel_stack_first_own(struct reel_stack stack);
/** Every wait ends in the scheduler, so its own cost goes to the stack's first own frame. */
bool reel_event_is_wait(const struct reel_event *event);
