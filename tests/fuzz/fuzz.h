/* What the fuzz targets share. Each is a program: under libFuzzer, or with replay.c over the files that it is given. */
#pragma once

#include "base/buffer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/** A copy with a NUL behind it, for the caller to free. */
char *reel_fuzz_text(const uint8_t *data, size_t size);
/** Frees the error, and gives whether there was none. An error must have a message. */
bool reel_fuzz_passes(struct reel_error *error);
/** A recording with sched:sched_switch, sched:sched_waking and cpu-clock, from $PERFREEL_FUZZ_RECORDING. */
const char *reel_fuzz_recording(void);
