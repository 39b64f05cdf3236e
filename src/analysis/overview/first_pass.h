/* A quick first look at a query: what must be known before its samples can be summed into a bounded space. */
#pragma once

#include "format/facts.h"
#include "query/query.h"

struct reel_first_pass {
	struct reel_range range; // Where its samples, spans and coverage lie. Never empty.
	uint32_t cpus;		 // One more than the highest.
	uint64_t samples;	 // Selected, without computed spans.
	uint64_t untimed;	 // Of those, without a real time.
	uint64_t fact_samples;	 // Selected marks and triggers, which `samples` leaves out.
	uint64_t lost;
	REEL_VEC(struct reel_range) gaps; // The stretches between inputs, in order, from the start of the range.
	/** By pid, 0 for the process with the most samples, and so on. One that a trigger names comes before all. */
	struct reel_table ranks;
	REEL_VEC(struct reel_fact) facts; // In time order, whatever the selectors but --time say.
	struct reel_arena texts;	  // Of the facts.
};

struct reel_error *reel_first_pass_take(struct reel_first_pass *first_pass, struct reel_query *query);
void reel_first_pass_release(struct reel_first_pass *first_pass);
