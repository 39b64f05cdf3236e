/* Whether a pipe or a directory is all that its writer wrote. What is missing is listed as the input's damage. */
#pragma once

#include "store/input.h"

/** Call it once a directory's files are open. */
struct reel_error *reel_ending_check_directory(struct reel_input *input);
/**
 * Call it once the description records of a pipe have all been applied. A pipe that was never finished is given a
 * coverage that ends after `newest_time`. *lost is what its writer noted that it could not write.
 */
struct reel_error *reel_ending_check_pipe(struct reel_input *input, uint64_t newest_time, uint64_t *lost);
/** Notes `lost` in a file of ours that could not be finished. It needs no room on the disk. */
struct reel_error *reel_ending_store_loss(const struct reel_input *input, uint64_t lost);
