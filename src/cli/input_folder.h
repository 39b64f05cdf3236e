/* A folder of snapshots as an input. */
#pragma once

#include "base/intern.h"
#include "cli/options.h"

/**
 * Replaces each folder among `inputs` by the recordings directly in it, in the order of their names. A recording in
 * directory form, and a folder without recordings, stay. `paths` owns the new strings.
 */
struct reel_error *reel_inputs_expand_folders(struct reel_words_list *inputs, struct reel_intern *paths);
