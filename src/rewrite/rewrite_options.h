/* What a rewrite is given: its output, and the changes to make to the records. */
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
