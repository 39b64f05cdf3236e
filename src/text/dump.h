/* Every record on a line, with its place in the input. */
#pragma once

#include "query/query.h"

struct reel_dump_options {
	bool in_file_order;
	bool hide_stacks;  // Call chains and branches are counted, but not listed.
	bool show_bytes;   // Each record is followed by its bytes.
	const char *types; // Borrowed; a list such as "MMAP*,COMM". NULL: all.
};

/** Runs one pass, and writes its text to `fd`. */
struct reel_error *reel_dump_write(struct reel_query *query, const struct reel_dump_options *options, int fd);
