/*
 * Recordings in, perf.data out: what cut, merge, repair and inject share. A plan first gives all inputs' events one
 * description. Then a pass in time order re-encodes the records that need it, on all threads, and hands them to a
 * slicer (slice/slice.h), which restates task state and writes the files. Spans are split at the edges of files, and
 * joined again in a merge.
 */
#pragma once

#include "rewrite/rewrite_options.h"

/**
 * Writes what the query selects, with its spans. Several inputs are merged. Where the events need it, such as after
 * some were added to a recording that has no ids, the records get a new layout. An output that is an input is refused.
 */
struct reel_error *reel_rewrite(struct reel_query *query, const struct reel_rewrite_options *options);
