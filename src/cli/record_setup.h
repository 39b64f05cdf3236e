/* The part of `record`'s options that depends on the running system. The daemon's check of a command line skips it. */
#pragma once

#include "cli/record_options.h"

/** Finds the processes of -u, checks --strict-freq, and says what takes the place of -s. */
struct reel_error *reel_record_apply_perf_options(struct reel_record_options *options);
/** Makes standard output the output if it is a pipe, no -o was given, and no option needs files. */
void reel_record_choose_pipe(struct reel_record_options *options);
