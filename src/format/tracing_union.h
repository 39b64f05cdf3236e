/* Collects tracepoint formats from several recordings or kernels, whose ids may collide. A zeroed union is empty. */
#pragma once

#include "base/arena.h"
#include "format/meta.h"
#include "format/tracing.h"

struct reel_tracing_union {
	const struct reel_tracing *base; // Borrowed; gives all but the formats.
	REEL_VEC(struct reel_tracepoint) formats;
	struct reel_arena texts;
};

/** Whether the two differ in nothing but their ids. */
bool reel_tracepoint_matches(const struct reel_tracepoint *a, const struct reel_tracepoint *b);
/**
 * Finds or adds a format of `from`, which must outlive the union. It gets *id if that is free, and otherwise another,
 * which *id is set to.
 */
struct reel_error *reel_tracing_union_add(struct reel_tracing_union *all, const struct reel_tracing *from,
					  const struct reel_tracepoint *format, uint64_t *id);
/** Adds a format under exactly this id, which must be free, even if it is there under another. */
struct reel_error *reel_tracing_union_put(struct reel_tracing_union *all, const struct reel_tracing *from,
					  const struct reel_tracepoint *format, uint64_t id);
/** `wanted` if no format has it, and otherwise the next that is free. */
uint64_t reel_tracing_union_free_id(const struct reel_tracing_union *all, uint64_t wanted);
/** Makes it the meta's TRACING_DATA, unless it is empty. `all` may borrow from what that replaces. */
struct reel_error *reel_tracing_union_store(const struct reel_tracing_union *all, struct reel_meta *meta);
void reel_tracing_union_release(struct reel_tracing_union *all);
