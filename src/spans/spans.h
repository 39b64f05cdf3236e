/*
 * The span stage: records in time order come in, and leave with a sample for each span, weighted by its duration
 * (format/span_payload.h). A definition pairs two events by a key, or is a preset that reads the scheduler model.
 * The same stage serves files and a running recorder, where it also tells triggers of spans that last too long. No
 * span is made across lost events. It is a serial stage: one thread at a time may use a reel_spans.
 */
#pragma once

#include "order/recording.h"
#include "spans/span_needs.h"
#include "spans/span_options.h"

struct reel_spans;

void reel_spans_free(struct reel_spans *spans);
REEL_DEFINE_AUTO(reel_spans)

/* In a recording */

/**
 * Parses the definitions, and adds an event span:NAME for each to the recording's parts, unless it is stored there.
 * With no definitions the stage only cuts stored spans to a pass's range, and *spans is NULL if none are stored.
 */
struct reel_error *reel_spans_for_recording(struct reel_recording *recording, const char *const *definitions,
					    size_t count, const struct reel_span_options *options,
					    struct reel_spans **spans);
/**
 * Starts afresh, and prepares a pass that has no stages yet: widens its order, range and kinds to what the spans need,
 * and adds the stage. On entry the pass says what is wanted; the caller filters the surplus out behind the stage.
 */
struct reel_error *reel_spans_join(struct reel_spans *spans, struct reel_pass *pass);

/* While recording. One thread at a time. */

struct reel_live_spans {
	const char *const *definitions;
	size_t count;
	struct reel_span_options options;
	struct reel_meta *meta;		// Borrowed. Has the opened events and their formats; gains the span events.
	const struct reel_tasks *tasks; // Borrowed; the recorded tasks, up to the end of the batch that the stage gets.
	const struct reel_observer *observer;
	bool system_wide;    // Otherwise the stage removes the cpu_wide samples that do not concern the recorded tasks.
	const char *cgroups; // Borrowed; NULL, or the recorded ones, as -G takes them.
	const char *cpus;    // NULL, or the recorded CPUs. Spans need some events from all, which the stage removes.
	uint32_t excluded_pid; // Or 0. Spans need its scheduler events, which the stage removes.

	/** By event index, which were opened only for spans; or NULL. It lasts for the call. */
	const bool *is_private;
	bool has_private_switches; // The same for switch records.
	bool drops_private;	   // They go no further than the stage.
};

struct reel_error *reel_spans_for_live(const struct reel_live_spans *live, struct reel_spans **spans);
/** When the recording starts: a wait or a system call that is under way then counts from there. */
void reel_spans_start(struct reel_spans *spans, uint64_t time);
/** Events were lost strictly between these times. Say so before the stage gets there, or it may pair across them. */
struct reel_error *reel_spans_expect_loss(struct reel_spans *spans, struct reel_range range, uint32_t cpu);
/**
 * A serial stage for batches in time order. Empty batches with a later watermark let time pass. It puts span samples
 * among the records, each standing for its whole span, and in the batch with is_last those still open.
 * A span whose maps change comes in two pieces: up to the change with its stack, and the rest without user frames.
 */
struct reel_stage reel_spans_stage(struct reel_spans *spans);
/**
 * For the edge of a snapshot or a rotated file: appends to `batch` a sample for each open span, cut at `edge` and
 * stamped edge - 1. The spans stay open. Call it between batches, once the stage has seen all before `edge`.
 */
struct reel_error *reel_spans_cut(struct reel_spans *spans, uint64_t edge, struct reel_batch *batch);

/** `alert` is called from within the stage. Fails with REEL_ERR_USAGE if no span has that name. */
struct reel_error *reel_spans_watch(struct reel_spans *spans, const char *name, uint64_t threshold,
				    reel_span_alert_fn *alert, void *context);

/* Results */

size_t reel_spans_count(const struct reel_spans *spans);
/** Of one definition, in the last pass's range or since recording began. */
struct reel_span_counts reel_spans_counts(const struct reel_spans *spans, size_t index);

/** Whether the stage makes this event's samples. Otherwise any that it has are stored. */
bool reel_spans_computes(const struct reel_spans *spans, const struct reel_event *event);

/** Whether spans are made from this event's samples. */
bool reel_spans_reads(const struct reel_spans *spans, const struct reel_event *event);

/** With keep_sources, for a span sample behind the stage; it lasts as long as the batch. NULL for a stored span. */
const struct reel_span_sources *reel_spans_sources(const struct reel_spans *spans, const struct reel_record *record);
