/* Where a reading command writes its text: standard output, or a file that appears once it is complete. */
#pragma once

#include "cli/reading.h"
#include "os/outfile.h"

/** `path` may be NULL, for standard output. Call this once the inputs are open. */
struct reel_error *reel_text_output_open(struct reel_reading *reading, const char *path, struct reel_outfile **output);
/** Writes each input's description, as perf's --header does. */
struct reel_error *reel_text_output_headers(const struct reel_reading *reading, const struct reel_outfile *output);
/** Finishes the reading, and keeps the file unless that fails. */
struct reel_error *reel_text_output_finish(struct reel_reading *reading, struct reel_outfile *output);
