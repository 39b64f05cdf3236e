/* Packs the files that gave names into a recording's BUNDLE feature, and unpacks them for other tools. */
#pragma once

#include "symbols/symbols.h"

struct reel_archive_totals {
	size_t files;
	uint64_t size; // That they take where they were put.
};

/** Takes all that resolvers have used so far, with its debug files. No resolver may be at work meanwhile. */
struct reel_error *reel_archive_pack(struct reel_symbols *symbols, struct reel_buffer *body,
				     struct reel_archive_totals *totals);
/** Copies the files that the build-id cache lacks into it. `directory` may be NULL. */
struct reel_error *reel_archive_unpack(const struct reel_meta *meta, const char *directory,
				       struct reel_archive_totals *totals);
