/* Recordings in, perf.data out: what cut, merge, repair and inject share. */
#pragma once

#include "format/sample.h"
#include "query/query.h"
#include "slice/slice.h"

/** Changes to the records on their way. Every member is optional. */
struct reel_rewrite_edits {
	/** They run in time order, behind the query's, and leave records of the recording's own events. Up to two. */
	const struct reel_stage *stages;
	size_t stage_count;
	/** Changes the attr with which an event is written, or gives false to leave the event and its samples out. */
	bool (*edit_attr)(void *context, const struct reel_event *event, struct reel_attr *attr);
	/**
	 * Changes a sample before it is encoded for that attr. It comes on all threads at once. What the sample then
	 * points at must last until the next call with the same batch->thread.
	 */
	struct reel_error *(*edit_sample)(void *context, struct reel_batch *batch, const struct reel_record *record,
					  struct reel_sample *sample);
	void *context;
};

struct reel_rewrite_options {
	const char *output; // "-" is standard output, in pipe form. With every_*, the files are OUTPUT.0000 and so on.
	enum reel_form form;
	unsigned zstd_level;
	uint64_t every_time, every_size;
	bool force;	      // Merges inputs of different machines, boots or clocks.
	bool omits_unsampled; // As for the slicer: for selectors that judge samples alone.
	struct reel_rewrite_edits edits;
	/** Optional: called once all is read. An error keeps the last file from getting its name. */
	struct reel_error *(*approve)(void *context);
	/** Optional: hears of each file once it has its name. */
	void (*written)(void *context, const char *name, const struct reel_slice *slice);
	void *context;
};

/**
 * Writes what the query selects, with its spans. Several inputs are merged. Where the events need it, such as after
 * some were added to a recording that has no ids, the records get a new layout. An output that is an input is refused.
 */
struct reel_error *reel_rewrite(struct reel_query *query, const struct reel_rewrite_options *options);
