/* The usage of a file whose writer did not give one: it was killed, or its disk failed. */
#pragma once

#include "order/recording.h"
#include "tasks/usage.h"

/** The recording is one file of a recorder's, not yet scanned, with one thread. `usage` is zeroed. */
struct reel_error *reel_usage_read(struct reel_recording *recording, struct reel_usage *usage);
