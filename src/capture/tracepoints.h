/* The kernel's tracepoints, from tracefs. */
#pragma once

#include "capture/spec.h"

/** Replaces `list` with the "system:name" of each tracepoint that both shell patterns match. */
struct reel_error *reel_tracepoints_match(struct reel_machine *machine, const char *system, const char *name,
					  struct reel_names *list);
/** Appends a spec for each. Fails if there is none. */
struct reel_error *reel_tracepoints_add(struct reel_machine *machine, const char *system, const char *name,
					struct reel_specs *specs);
/** Appends the names of the fields in a format, but for the common ones, with commas between. */
void reel_tracepoint_print_fields(const char *format, struct reel_buffer *out);
/** Gives the meta the formats of the specs' tracepoints, if there are any. */
struct reel_error *reel_tracepoints_describe(const struct reel_machine *machine, const struct reel_specs *specs,
					     struct reel_meta *meta);
