/* What a recording holds, or what its selectors keep of it. */
#pragma once

#include "format/facts.h"
#include "query/query.h"

struct reel_stored_fact {
	struct reel_fact fact; // Its strings are in the summary's arena.
	struct reel_key key;
};

/** A zeroed summary is empty. */
struct reel_summary {
	struct reel_totals totals; // Of all inputs; `events` is by kind. Its sums of losses are not set.
	uint64_t lost;
	bool is_selected;			 // Selectors left something out, or may have.
	REEL_VEC(struct reel_stored_fact) facts; // Marks and triggers, in time order.
	struct reel_arena arena;
};

/** With one input and no selector the scan has done the counting, and only marks and triggers are read again. */
struct reel_error *reel_summary_make(struct reel_query *query, struct reel_summary *summary);
void reel_summary_release(struct reel_summary *summary);

/** Whether every input was finished by its writer, and could be read to its end. */
bool reel_recording_is_complete(const struct reel_recording *recording);
