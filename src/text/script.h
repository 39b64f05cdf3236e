/* Samples as perf script prints them. */
#pragma once

#include "query/query.h"
#include "symbols/symbols.h"
#include "text/script_fields.h"

/** Which records other than samples are shown. */
struct reel_script_records {
	bool tasks, maps, switches, losses, namespaces, cgroups, rounds, bpf, text_pokes;
};

/** Zeroed options give the text of perf 6.1. */
struct reel_script_options {
	struct reel_script_fields fields;
	struct reel_script_records show;
	bool in_ns, hide_stacks;
	bool since_previous, since_first; // How times are shown.
	bool latency;			  // Narrow columns for the name and the CPU.
	bool like_perf_7;		  // Wider ids, absolute addresses in stacks, and more about branches.
	unsigned max_stack;		  // 0: no limit.
};

/** Runs one pass, and writes its text to `fd`. */
struct reel_error *reel_script_write(struct reel_query *query, struct reel_symbols *symbols,
				     const struct reel_script_options *options, int fd);
