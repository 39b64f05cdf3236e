/* What a reel_spans holds, for the two files that drive it: one for recordings, and one for live recording. */
#pragma once

#include "order/recording.h"
#include "spans/span_cgroup.h"
#include "spans/span_engine.h"
#include "spans/span_outsiders.h"

struct reel_spans {
	struct reel_span_definitions definitions;
	struct reel_span_options options;
	struct reel_span_output output;
	const struct reel_observer *observer;	     // Borrowed.
	REEL_VEC(struct reel_span_engine *) engines; // Owned.
	REEL_VEC(struct reel_span_port) ports;	     // By input. They never move.
	bool finds_losses_by_batch;		     // There is no looking further ahead.

	/* While recording; see reel_live_spans. */
	REEL_VEC(bool) is_private;
	bool has_private_switches, drops_private;
	struct reel_outsiders outsiders;
	struct reel_span_cgroup cgroup;

	struct reel_recording *recording; // Borrowed; NULL when live.
	REEL_VEC(bool) wanted, read;	  // By event kind: what leaves the stage, and what enters it.
	bool wants_records;		  // Other than samples.
	bool has_stored;
	bool knows_losses, has_begun, has_warned;
};

/** Parses the definitions, and makes room for the ports. */
struct reel_error *reel_spans_new(const char *const *definitions, size_t count, const struct reel_span_options *options,
				  size_t port_count, struct reel_spans **spans);
struct reel_error *reel_spans_add_engine(struct reel_spans *spans, struct reel_span_engine **engine);
/** Binds each definition to all ports that can serve it, and fails if none can. `texts` are the definitions. */
struct reel_error *reel_spans_bind(struct reel_spans *spans, const char *const *texts, size_t count);
/** Notes the losses in a batch, which is in time order. */
struct reel_error *reel_spans_find_losses(struct reel_spans *spans, const struct reel_batch *batch);
/** The stage's work. `keep` says what becomes of each record, and passes it to the output if it stays. */
typedef struct reel_error *reel_span_keep_fn(struct reel_spans *spans, const struct reel_record *record);
struct reel_error *reel_spans_process(struct reel_spans *spans, struct reel_batch *batch, reel_span_keep_fn *keep);
