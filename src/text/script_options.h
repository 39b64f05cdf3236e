/* What script shows, and how. */
#pragma once

#include "analysis/code_filter.h"
#include "text/script_fields.h"

/** Which records other than samples are shown. */
struct reel_script_records {
	bool tasks, maps, switches, losses, namespaces, cgroups, rounds, bpf, text_pokes;
};

/** Zeroed options give the text of perf 6.1. */
struct reel_script_options {
	struct reel_script_fields fields;
	struct reel_script_records show;
	bool in_ns, hide_stacks, full_source_paths;
	bool since_previous, since_first; // How times are shown.
	bool latency;			  // Narrow columns for the name and the CPU.
	bool like_perf_7;		  // Wider ids, absolute addresses in stacks, and more about branches.
	unsigned max_stack;		  // 0: no limit.
	struct reel_code_filter code;
	struct reel_intern last_functions;  // A stack ends with the first of these.
	const char *switch_on, *switch_off; // Borrowed; events whose samples start and stop the output. Or NULL.
	bool shows_switching;		    // Those samples are shown too.
};
