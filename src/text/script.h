/* Samples as perf script prints them. */
#pragma once

#include "query/query.h"
#include "symbols/symbols.h"
#include "text/script_options.h"

/** Runs one pass, and writes its text to `fd`. */
struct reel_error *reel_script_write(struct reel_query *query, struct reel_symbols *symbols,
				     const struct reel_script_options *options, int fd);
