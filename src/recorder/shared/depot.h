/* What the window's and the files' writers share with the recorder. It stays the same throughout a run. */
#pragma once

#include "recorder/files/outbox.h"
#include "recorder/shared/pack.h"
#include "store/writer.h"

/** All is borrowed. */
struct reel_depot {
	const struct reel_recorder_settings *settings; // With the defaults filled in.
	const struct reel_meta *meta;
	const struct reel_tasks *tasks; // The recorder's, as of its watermark; for its thread alone.
	struct reel_ledger *ledger;
	struct reel_outbox *outbox;
	struct reel_shelf *shelf;
	struct reel_slab_pool *pool;
	struct reel_recorder_id recorder;
	bool is_stream; // OUTPUT is; see recorder/files/destination.h.
};

/** A file that is to end at the watermark. */
struct reel_cut {
	struct reel_delivery *delivery; // Whoever is given the cut sends it, come what may.
	struct reel_range range;	// For a snapshot, what was asked for.
	struct reel_bytes records;	// Borrowed; for this file alone.
	const char *path;		// Borrowed; or NULL.
};

struct reel_writer_options reel_depot_writer_options(const struct reel_depot *depot);
/** Renews the wall-clock reference, which goes stale when the clock is set or the machine sleeps. */
struct reel_error *reel_depot_renew_clock(struct reel_meta *meta);
/** Packs a cut's records, within `range`, so that they follow others of the same time. */
struct reel_error *reel_depot_pack(const struct reel_depot *depot, struct reel_bytes records, struct reel_range range,
				   struct reel_chunks *chunks);
