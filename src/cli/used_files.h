/* The files that a recording's samples hit, for `archive` and `inject --build-ids`. */
#pragma once

#include "cli/reading.h"

/** Resolves every address in one pass, so that the reading's symbols come to know which files matter. */
struct reel_error *reel_reading_find_used_files(const struct reel_reading *reading);
