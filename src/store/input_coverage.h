/* Which recorder an input comes from. */
#pragma once

#include "store/input.h"

/**
 * The input's coverage, without its losses. False if it states none: it then covers all time, and its recorder is
 * derived from its content, so that all cuts of it agree.
 */
bool reel_input_coverage(struct reel_input *input, struct reel_coverage *coverage);
