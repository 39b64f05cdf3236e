/*
 * A recording as a command sees it. A query puts three stages in front of the command's own: one drops the records that
 * overlapping inputs repeat, one adds spans as samples and cuts them to --time, and one applies the selectors.
 * Selectors come last, since the end of a span often runs in another task or on another CPU. One thread at a time may
 * use a query.
 */
#pragma once

#include "order/recording.h"
#include "query/overlap.h"
#include "query/selector.h"
#include "spans/spans.h"

struct reel_query {
	struct reel_recording *recording; // Borrowed.
	struct reel_selector *selector;	  // Owned.
	struct reel_spans *spans;	  // Owned; NULL if none were asked for.
	struct reel_overlap *overlap;	  // Owned; NULL unless inputs repeat each other.
	struct reel_range range;	  // What --time means in this recording.
};

struct reel_query_options {
	const struct reel_selection *selection;
	const char *const *spans;
	size_t span_count;
	const struct reel_span_options *span_options;
	bool for_sums;	    // Its passes will all ask for REEL_ORDER_ANY.
	bool may_read_once; // It needs nothing from the scan before its first pass, and handles REEL_ERR_REPEAT.
	bool for_cut;	    // The records just outside its range will be wanted too.
};

/** Adds the spans' events to the recording, and scans it unless it is streaming or reads once. */
struct reel_error *reel_query_open(struct reel_recording *recording, const struct reel_query_options *options,
				   struct reel_query **out);
/**
 * Runs the pass behind the span and selector stages. Its stages see only selected records, and only those that it asks
 * for: a range of its own narrows the query's. They may take up to four of the pass's places.
 */
struct reel_error *reel_query_run(struct reel_query *query, const struct reel_pass *wanted);
/** Its range, and a little on either side. */
struct reel_range reel_query_margins(const struct reel_query *query);
void reel_query_free(struct reel_query *query);
REEL_DEFINE_AUTO(reel_query)
