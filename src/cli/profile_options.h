/* What the commands that sum samples into rows share on their command lines. */
#pragma once

#include "cli/reading.h"

reel_option_fn reel_option_percent;   // double.
reel_option_fn reel_option_names;     // struct reel_intern, for a struct reel_code_filter; repeatable.
reel_option_fn reel_option_separator; // const char *.

/** The events to sum, by kind, for the caller to free: with --span and without --event only those spans; else NULL. */
struct reel_error *reel_reading_summed_kinds(const struct reel_reading *reading, bool **kinds);
