/* What the parts of the public library share. */
#pragma once

#include "base/error.h"
#include "perfreel.h"

/* A public error is an internal one under another name. */

static inline struct perfreel_error *reel_api_error(struct reel_error *error)
{
	return (struct perfreel_error *)error;
}

static inline const struct perfreel_error *reel_api_borrowed_error(const struct reel_error *error)
{
	return (const struct perfreel_error *)error;
}

/**
 * Copies a struct that starts with its size, and may be NULL or come from an older or a newer header.
 * What it lacks is zeroed. What it has beyond ours must be zero, or the caller would be ignored.
 */
struct reel_error *reel_api_copy_sized(void *ours, size_t size, const void *theirs);
