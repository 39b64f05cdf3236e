/* A recording's description as text. */
#pragma once

#include "order/recording.h"

/** "IP|TID|TIME". */
void reel_sample_type_print(uint64_t sample_type, struct reel_buffer *out);
/** "type = 1, size = 128, sample_freq = 999, ...": every field that is not 0. */
void reel_attr_print(const struct reel_attr *attr, struct reel_buffer *out);
/** "monotonic" and so on; "unknown" for another. */
const char *reel_clock_name(uint32_t clockid);
/** In KiB. False if the recording does not say. */
bool reel_meta_memory(const struct reel_meta *meta, uint64_t *size);
/** The comment lines of script --header, with perf's keys. */
void reel_header_print(const struct reel_input *input, struct reel_buffer *out);
