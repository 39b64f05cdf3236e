/* Splits an INI file into sections and settings, whatever its line ends and blanks. Values are kept whole. */
#pragma once

#include "base/buffer.h"

/** It lasts for the callback. */
struct reel_ini_line {
	unsigned number;     // Where it starts, if it is continued with a backslash.
	const char *section; // "" before the first.
	const char *key;     // NULL for a section's own line.
	const char *value;   // Without blanks around it, but with its quotes and any comment.
	const char *problem; // NULL, or why the line is neither a section nor a setting.
};

typedef void reel_ini_fn(void *context, const struct reel_ini_line *line);

/** Calls `visit` for each line that is not blank or a comment. Fails only if the whole is no text. */
struct reel_error *reel_ini_read(struct reel_bytes content, reel_ini_fn *visit, void *context);
