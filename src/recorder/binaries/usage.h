/* Which images a recording's samples have addresses in. It opens none of their files. */
#pragma once

#include "order/recording.h"

struct reel_usage {
	struct reel_mapping *items; // Owned; a vector as in base/vec.h. One mapping of each image, which is counted.
	size_t count, capacity;
};

/**
 * The recording is one file of a recorder's, not yet scanned, with one thread. Its tasks are left in their last state.
 * A sample with a stack copy may need any code that its process maps. Release the usage before the recording.
 */
struct reel_error *reel_usage_find(struct reel_recording *recording, struct reel_usage *usage);
void reel_usage_release(struct reel_usage *usage);
