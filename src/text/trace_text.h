/* System calls as lines, and their summary. It takes the samples of the span `syscall`, with their sources. */
#pragma once

#include "analysis/histogram.h"
#include "base/intern.h"
#include "spans/spans.h"
#include "text/call_paths.h"

struct reel_trace_options {
	const char *calls;     // Patterns with commas between them; a leading ! turns the list around. Or NULL.
	uint64_t min_duration; // Of the calls that get a line.
	bool failures_only;
	bool lines, summary;
};

struct reel_trace_call {
	const char *name;      // Owned by the trace.
	const char *signature; // Static; or NULL.
	bool is_wanted;
	uint64_t errors, unfinished;
	struct reel_histogram durations;
};

/** One thread at a time. Start with the options, and all else zeroed. */
struct reel_trace {
	struct reel_trace_options options;
	struct reel_intern names;
	REEL_VEC(struct reel_trace_call) calls; // By the number of their name.
	struct reel_call_paths paths;
	const struct reel_event *entry;	    // Borrowed; the last event that began a call,
	const struct reel_field *arguments; // its field,
	const char *arch;		    // and its machine.
};

/** What the span stage must do for a trace. */
struct reel_span_options reel_trace_span_options(void);
/** Whether a call of that name gets lines, and takes a path. */
bool reel_trace_wants_path(const struct reel_trace *trace, const char *call);
/** Takes any record, in time order. A call's line is written when it returns; a loss gets one too. */
struct reel_error *reel_trace_add(struct reel_trace *trace, const struct reel_spans *spans,
				  const struct reel_tasks *tasks, const struct reel_record *record,
				  struct reel_buffer *out);
/** No more can be added after this. */
void reel_trace_print_summary(struct reel_trace *trace, struct reel_buffer *out);
void reel_trace_release(struct reel_trace *trace);
