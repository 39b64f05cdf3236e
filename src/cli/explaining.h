/* Explains the inputs of a reading command, each on its own. `explain` and `export` share this. */
#pragma once

#include "analysis/critical_path/explain.h"
#include "cli/reading.h"

/**
 * `reading` is parsed and not open; it lends its inputs and options. `output` is a file that must be none of the
 * inputs, or NULL. Among several inputs, one that cannot be explained gets a warning.
 */
struct reel_error *reel_explain_inputs(struct reel_reading *reading, struct reel_explain_options options,
				       const char *output, struct reel_explanation *explanation);
