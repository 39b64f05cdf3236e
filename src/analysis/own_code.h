/* Tells a program's own code from the kernel's, the system libraries' and a language runtime's. */
#pragma once

#include "symbols/resolver.h"

/** It may have no name. */
bool reel_function_is_programs(const struct reel_function *function);
/** A function of an interpreted script. */
bool reel_function_is_scripted(const struct reel_function *function);
/** The index of the innermost frame of a script, else of the program, else of user space; else 0. */
size_t reel_stack_first_own(struct reel_stack stack);
