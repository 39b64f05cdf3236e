/* What the window's and the files' writers share with the recorder. It stays the same throughout a run. */
#pragma once

#include "recorder/shared/hook.h"
#include "recorder/shared/pack.h"
#include "recorder/shared/settings.h"
#include "recorder/shared/status.h"
#include "store/writer.h"
#include "tasks/tasks.h"

struct reel_after_save;
struct reel_delivery;
struct reel_retention;

/** All pointers are borrowed. */
struct reel_sink_context {
	const struct reel_recorder_settings *settings; // With the defaults filled in.
	const struct reel_meta *meta;
	const struct reel_tasks *tasks;		 // The recorder's, as of its watermark; for its thread alone.
	const struct reel_recorder_hooks *hooks; // Likewise for its thread alone.
	struct reel_status *status;
	struct reel_after_save *after_save;
	struct reel_retention *retention;
	struct reel_chunk_pool *pool;
	struct reel_recorder_id recorder;
	bool is_stream; // The output is standard output or a FIFO.
};

/** A file that is to end at the watermark. */
struct reel_cut {
	struct reel_delivery *delivery; // The sink must call reel_delivery_send on it once, even if writing fails.
	struct reel_range range;	// For a snapshot, what was asked for.
	struct reel_bytes records;	// Borrowed; for this file alone.
	const char *path;		// Borrowed; or NULL.
};

struct reel_writer_options reel_sink_context_writer_options(const struct reel_sink_context *sink_context);
/** Renews the wall-clock reference, which goes stale when the clock is set or the machine sleeps. */
struct reel_error *reel_sink_context_renew_clock(struct reel_meta *meta);
/** Appends what the hooks add to a file that ends at the watermark, which is the end of `range`. */
struct reel_error *reel_sink_context_edge(const struct reel_sink_context *sink_context, struct reel_range range,
					  struct reel_buffer *records);
/** Packs a cut's records, within `range`, so that they follow others of the same time. */
struct reel_error *reel_sink_context_pack(const struct reel_sink_context *sink_context, struct reel_bytes records,
					  struct reel_range range, struct reel_chunks *chunks);
