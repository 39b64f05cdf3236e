/* The info command's two forms. Both append to `out`. */
#pragma once

#include "analysis/summary.h"

/** Without `is_verbose`, long lists are cut down to what stands out. */
void reel_info_print(const struct reel_recording *recording, const struct reel_summary *summary, bool is_verbose,
		     struct reel_buffer *out);
/** One object and a newline. */
void reel_info_json(const struct reel_recording *recording, const struct reel_summary *summary,
		    struct reel_buffer *out);

/* Shared by the two */

/** The table of CPUs. Nothing if the samples do not name theirs. */
void reel_info_print_cpus(const struct reel_recording *recording, const struct reel_summary *summary, bool is_verbose,
			  struct reel_buffer *out);
/** "file", "pipe" or "directory". */
const char *reel_info_form(const struct reel_input *input);
/** Nanoseconds since 1970 at a key time. False if no input says, or the time is 0. */
bool reel_info_wall_time(const struct reel_recording *recording, uint64_t time, uint64_t *wall);
