/*
 * The recorder's own pass over the chunks: it tracks tasks and runs the live stages. Samples are sorted, or even read,
 * only if a stage wants them. One thread uses it.
 */
#pragma once

#include "format/counters.h"
#include "order/live.h"
#include "recorder/binaries/keeper.h"
#include "recorder/shared/hook.h"
#include "recorder/shared/pack.h"
#include "recorder/source.h"
#include "recorder/stacks/unwind_stage.h"
#include "recorder/task_resync.h"

struct reel_live_pass {
	/* Set these, and zero the rest. All are borrowed. */
	struct reel_ring_source *source;
	const struct reel_meta *meta;
	const struct reel_recorder_hooks *hooks;
	struct reel_tasks *tasks;
	struct reel_keeper *keeper;	     // Or NULL.
	struct reel_unwind_stage *unwinding; // Or NULL. It is shown the task records.
	struct reel_chunk_pool *pool;
	bool has_output;

	/** For the caller to take: what the window or the files get. The task chunks follow each other in time. */
	struct reel_chunks output;
	uint64_t watermark; // All before it has passed the stages, and is in the output.

	bool runs_stages, orders_samples, has_counters;
	struct reel_error *stage_error; // Owned; until the end of the call.
	struct reel_live *live;		// Owned.
	struct reel_packer packer;
	struct reel_batch piece;
	struct reel_task_resync resync;
	struct reel_counter_totals counters;
	struct reel_range loss; // Of task records, since /proc was last read; its end is 0 if there was none.
	uint64_t ordered_until, sequence;
};

/** Reads /proc into the task state, and gives that as records too. */
struct reel_error *reel_live_pass_start(struct reel_live_pass *pass, struct reel_buffer *state);
/** The chunk must not be shared yet: it is numbered, and its records may be patched. */
struct reel_error *reel_live_pass_add(struct reel_live_pass *pass, struct reel_chunk *chunk);
/** Task records may be missing within `range`, though no ring says so. */
void reel_live_pass_suspect(struct reel_live_pass *pass, struct reel_range range);
/** Passes on all records before `time`. A stage that holds some back keeps pass->watermark lower. */
struct reel_error *reel_live_pass_advance(struct reel_live_pass *pass, uint64_t time, bool is_last);
void reel_live_pass_release(struct reel_live_pass *pass);
