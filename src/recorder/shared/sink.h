/* Where a recorder's chunks go: into a window, or into files. Only the recorder's thread calls it; no call waits. */
#pragma once

#include "recorder/shared/sink_context.h"

struct reel_sink;

struct reel_sink_calls {
	/**
	 * Takes the chunks out of the list. With them it has all records before `watermark`. With a cut, a file is to
	 * end there; for a window, there can be several cuts at one watermark.
	 */
	struct reel_error *(*take)(struct reel_sink *sink, struct reel_chunks *chunks, uint64_t watermark,
				   const struct reel_cut *cut);
	/** Ends a round. No snapshot will start before `hold`, or much more than a window before the watermark. */
	struct reel_error *(*tidy)(struct reel_sink *sink, uint64_t hold);
	/** The time of the oldest record that can still reach a file that has not been announced. */
	uint64_t (*oldest)(const struct reel_sink *sink);
	/** Is called for each file that is announced. */
	void (*saved)(struct reel_sink *sink, const struct reel_saved *saved);
	/** Waits for its threads. Accepts a sink that is only half made. */
	void (*free)(struct reel_sink *sink);
};

struct reel_sink {
	const struct reel_sink_calls *calls;
};

/** `state` describes the tasks before the first chunk. Records before `start` are dropped. Always sets *sink. */
struct reel_error *reel_sink_for_window(const struct reel_sink_context *sink_context, struct reel_bytes state,
					uint64_t start, struct reel_sink **sink);
struct reel_error *reel_sink_for_files(const struct reel_sink_context *sink_context, struct reel_bytes state,
				       uint64_t start, struct reel_sink **sink);
