/* Records other than samples, as perf prints them. */
#pragma once

#include "format/record.h"

/**
 * "PERF_RECORD_COMM exec: app:17/17", escaped and without a newline. perf spreads a NAMESPACES record over several
 * lines, and so does this if `may_wrap`.
 */
void reel_record_print(const struct reel_record *record, bool may_wrap, struct reel_buffer *out);
/** What follows "PERF_RECORD_" in that text; NULL for a type that we do not know. */
const char *reel_record_short_name(uint32_t type);
