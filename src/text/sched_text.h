/* A scheduler history in the layouts of `perf sched latency` and `perf sched map`. */
#pragma once

#include "analysis/timehist.h"

struct reel_sched_latency_style {
	const char *sort; // Borrowed: a list of runtime, switch, avg, max and pid. NULL for the usual order.
	bool by_thread;	  // Otherwise threads of one name share a row.
};

struct reel_error *reel_sched_latency_check(const struct reel_sched_latency_style *style);
struct reel_error *reel_sched_latency_print(const struct reel_timehist_summary *summary,
					    const struct reel_sched_latency_style *style, struct reel_buffer *out);

/** Who is on each CPU. Zeroed but for `is_compact`. */
struct reel_sched_map {
	bool is_compact;	 // Only CPUs that have switched get a column, in the order of their first switch.
	struct reel_table codes; // By tid, the number of its short name, from 1.
	struct reel_table names; // By tid, a hash of the name that was last printed for it.
	uint64_t named;		 // How many numbers are taken.
	REEL_VEC(struct reel_map_column {
		uint32_t cpu;
		uint64_t code;
	}) columns;
};

/** Prints the machine after a switch that names its next task. Other lines print nothing. */
struct reel_error *reel_sched_map_print(struct reel_sched_map *map, const struct reel_timehist_line *line,
					struct reel_buffer *out);
void reel_sched_map_release(struct reel_sched_map *map);
