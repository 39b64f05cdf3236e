/*
 * Why something took as long as it did. A first pass picks the cases: spans, stalls or stretches of threads. A second
 * runs the scheduler model over the time around them, and keeps what it reports as a history; so memory follows the
 * cases, not the recording. Each case is then walked backward from its end. Time that a thread ran goes to its samples,
 * time that it was runnable to the holders of its CPU, and time that it was blocked to the thread that woke it, where
 * the walk goes on. What no event shows is `unknown`. Everything but the passes runs on the caller's thread.
 */
#pragma once

#include "analysis/critical_path/explanation.h"
#include "query/query.h"
#include "sched/wait_rules.h"
#include "symbols/symbols.h"

enum reel_explain_subject {
	REEL_EXPLAIN_WORST,   // The spans that are named; else the span that fired, the stored spans or the stalls.
	REEL_EXPLAIN_TIDS,    // The query's range of each of `tids`.
	REEL_EXPLAIN_THREADS, // The query's range of the recorded threads that were least idle.
	REEL_EXPLAIN_COMMAND, // The life of the first program that was started.
	REEL_EXPLAIN_GIVEN,   // Each of `given`, exactly as it is.
};

/** A stretch of one thread. */
struct reel_given_case {
	const char *span; // Its name.
	uint32_t pid, tid;
	struct reel_range range;
	bool open_start, open_end;
};

struct reel_explain_options {
	enum reel_explain_subject subject;
	const char *const *spans; // Borrowed; the definitions that the query was opened with.
	size_t span_count;
	const char *tids;
	const struct reel_given_case *given; // Borrowed.
	size_t given_count;
	size_t worst;	     // How many cases; 0 for the default.
	bool is_one_of_many; // The default is then one case.
	struct reel_wait_rules rules;
};

/** Adds the cases of the query's one input, which may be none. Fails if it has no scheduler events. */
struct reel_error *reel_explain_recording(struct reel_explanation *explanation, struct reel_query *query,
					  struct reel_symbols *symbols, const struct reel_explain_options *options);
/**
 * After the last recording: drops repeats, sorts the cases and groups them. With `prefers_triggered`, the
 * cases of recordings that no trigger saved are dropped, if there are others.
 */
struct reel_error *reel_explain_finish(struct reel_explanation *explanation, bool prefers_triggered);
