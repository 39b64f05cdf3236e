/* What --span says, parsed. docs/spans.md has the syntax. */
#pragma once

#include "expr/expr.h"
#include "format/event_lookup.h"
#include "format/span_payload.h"

#define REEL_SPAN_MAX_KEYS 4
#define REEL_SPAN_MAX_PAIRS 2
#define REEL_SPAN_MAX_NAME 48

/** The events on one side of an arrow. */
struct reel_span_side {
	char *typed;				    // Owned; the event with a probe's arguments, as -e takes it.
	char *event;				    // Owned. NULL is any event.
	struct reel_expr *keys[REEL_SPAN_MAX_KEYS]; // Owned.
	size_t key_count;
	struct reel_expr *condition; // Owned; or NULL.
};

struct reel_span_pair {
	struct reel_span_side start, end; // A delta has no end.
};

struct reel_span_definition {
	char name[REEL_SPAN_MAX_NAME + 1];
	enum reel_span_flavor flavor;
	bool is_reference; // Only a name, which must be that of a stored span.
	bool is_delta;
	bool counts_preempted; // It is cpu-wait, which is stored as wakeup is.
	bool nests;	       // A second start with one key goes inside the first, instead of taking its place.
	uint64_t fingerprint;
	struct reel_span_pair pairs[REEL_SPAN_MAX_PAIRS]; // The scheduler's presets have none.
	size_t pair_count;
	struct reel_span_side claim; // An earlier event that knows better than the start whose span it is; or empty.
};

struct reel_span_definitions {
	struct reel_span_definition *items; // Owned; a vector as in base/vec.h.
	size_t count, capacity;
};

/** Errors are REEL_ERR_USAGE, and quote the place. A definition that is repeated counts once. */
struct reel_error *reel_span_definitions_parse(const char *const *texts, size_t count,
					       struct reel_span_definitions *definitions);
void reel_span_definitions_release(struct reel_span_definitions *definitions);

/** The NAME of a definition, in place: its length, and in *name its start. 0 if it has none. */
size_t reel_span_definition_name(const char *definition, const char **name);
/** Steps through the presets that a file has the events for, from *position = 0 until NULL. */
const char *reel_spans_next_preset(const struct reel_meta *meta, size_t *position);
/** Steps through the presets' names, from index 0 until NULL. */
const char *reel_span_preset_name(size_t index);
/** Whether one of the side's keys is exactly `name`, such as "@tid". */
bool reel_span_side_has_key(const struct reel_span_side *side, const char *name);

/** Whether it pairs two events by the thread alone, and nests. */
static inline bool reel_span_nests_in_thread(const struct reel_span_definition *definition)
{
	const struct reel_span_pair *pair = &definition->pairs[0];
	return definition->nests && pair->end.event && pair->start.key_count == 1 &&
	       reel_span_side_has_key(&pair->start, "@tid") && reel_span_side_has_key(&pair->end, "@tid");
}
