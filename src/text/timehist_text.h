/* A scheduler history as text, in the columns of `perf sched timehist`. */
#pragma once

#include "analysis/timehist.h"
#include "symbols/resolver.h"

struct reel_timehist_style {
	bool state;
	unsigned max_stack;			// Frames to show.
	struct reel_resolver *resolver;		// Borrowed; NULL for no stacks.
	const struct reel_recording *recording; // Borrowed.
};

void reel_timehist_print_heading(const struct reel_timehist_style *style, struct reel_buffer *out);
void reel_timehist_print_line(const struct reel_timehist_style *style, const struct reel_timehist_line *line,
			      struct reel_buffer *out);
void reel_timehist_print_summary(const struct reel_timehist_summary *summary, struct reel_buffer *out);
