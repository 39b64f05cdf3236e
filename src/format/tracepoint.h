/* The text of one tracepoint's format file. */
#pragma once

#include "base/arena.h"
#include "format/tracing.h"

/**
 * Fills in all but the system, allocating from `arena`. `tracing` gives the byte order and the size of a long.
 * Lines that it cannot make sense of are passed over; a text with no name or id leaves `name` NULL.
 */
struct reel_error *reel_tracepoint_parse(struct reel_bytes text, const struct reel_tracing *tracing,
					 struct reel_arena *arena, struct reel_tracepoint *tracepoint);
