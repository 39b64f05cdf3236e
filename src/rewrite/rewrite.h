/* Recordings in, perf.data out: what cut, merge, repair and inject share. */
#pragma once

#include "rewrite/rewrite_options.h"

/**
 * Writes what the query selects, with its spans. Several inputs are merged. Where the events need it, such as after
 * some were added to a recording that has no ids, the records get a new layout. An output that is an input is refused.
 */
struct reel_error *reel_rewrite(struct reel_query *query, const struct reel_rewrite_options *options);
