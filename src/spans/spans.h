/* The span stage: pairs of events in, samples weighted by their duration out. See format/span_payload.h for those. */
#pragma once

#include "format/span_payload.h"
#include "order/recording.h"

/** Zeroed options are the defaults. */
struct reel_span_options {
	uint64_t min_duration; // Shorter spans are counted, but not written.
	size_t max_open;       // Past this many open spans the oldest are given up.
	bool no_stacks;	       // Only durations matter, so samples carry no stack and there are no companions.
	bool no_wakers;	       // offcpu leaves wake-up events unread.
	bool keep_sources;     // For reel_spans_sources. Needs no_stacks.
	bool show_abandoned;   // A span that an exit or a loss cuts short is written, as if it were still open.
	bool recompute;	       // Stored samples of these spans are left out, and the spans are found afresh.
};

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

/** Steps through the presets that a file has the events for, from *position = 0 until NULL. */
const char *reel_spans_next_preset(const struct reel_meta *meta, size_t *position);

/* While recording. One thread at a time. */

struct reel_span_need {
	char *event;   // Owned; as -e takes it. Open it with every hit sampled, and name it exactly so.
	bool cpu_wide; // It fires in other tasks' context: open it for whole CPUs even if the target is a process.
	bool stack;    // Spans take their stack from it. The others need no call chain.
	bool stack_if_asked;	// They would, but it is so frequent that this is left to -g.
	const char *task_field; // Static. With cpu_wide: only hits that name a recorded task in this field matter.
	const char *without;	// Static. NULL if it is required; else what to tell the user if it cannot be opened.
};

struct reel_span_needs {
	REEL_VEC(struct reel_span_need) events; // No name twice.
	bool switch_records;			// Set context_switch, as --switch-events does.
	bool sample_stacks;			// Spans fall back on the stacks of ordinary samples.
};

/** Checks the definitions' syntax, and says what `record` must open for them. */
struct reel_error *reel_spans_needs(const char *const *definitions, size_t count, bool system_wide,
				    struct reel_span_needs *needs);
void reel_span_needs_release(struct reel_span_needs *needs);

struct reel_live_spans {
	const char *const *definitions;
	size_t count;
	struct reel_span_options options;
	struct reel_meta *meta;		// Borrowed. Has the opened events and their formats; gains the span events.
	const struct reel_tasks *tasks; // Borrowed; the recorded tasks, up to the end of the batch that the stage gets.
	const struct reel_observer *observer;
	bool system_wide; // Otherwise the stage removes the cpu_wide samples that do not concern the recorded tasks.
};

struct reel_error *reel_spans_for_live(const struct reel_live_spans *live, struct reel_spans **spans);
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
/** Whether an open span names this thread, so that its state must be kept although it has exited. */
bool reel_spans_name_thread(const struct reel_spans *spans, uint32_t tid);

/** A span that lasted longer than a watch's threshold. It comes once if it has ended by then, and otherwise twice. */
struct reel_span_alert {
	const char *name;
	uint64_t serial;       // The same in both alerts about one span, and in no other's.
	bool is_first;	       // This is where a trigger fires.
	bool is_last;	       // It has ended, or with span.open_end was given up after a loss or an exit.
	struct reel_span span; // While it is open, `end` is the present.
	uint32_t pid, tid, cpu;
};

typedef void reel_span_alert_fn(void *context, const struct reel_span_alert *alert);

/** `alert` is called from within the stage. Fails with REEL_ERR_USAGE if no span has that name. */
struct reel_error *reel_spans_watch(struct reel_spans *spans, const char *name, uint64_t threshold,
				    reel_span_alert_fn *alert, void *context);
/** The NAME of a definition, in place: its length, and in *name its start. 0 if it has none. */
size_t reel_span_definition_name(const char *definition, const char **name);

/* Results */

struct reel_span_counts {
	const char *name; // Borrowed.
	bool is_stored;	  // It was not computed, so there are no counts.
	uint64_t matched;
	uint64_t unmatched_starts, unmatched_ends; // With the spans that are open at an edge.
	uint64_t after_loss, evicted;		   // Of the unmatched starts, those given up for these reasons.
};

size_t reel_spans_count(const struct reel_spans *spans);
/** Of one definition, in the last pass's range or since recording began. */
struct reel_span_counts reel_spans_counts(const struct reel_spans *spans, size_t index);

/** Whether the stage makes this event's samples. Otherwise any that it has are stored. */
bool reel_spans_computes(const struct reel_spans *spans, const struct reel_event *event);

/** Whether spans are made from this event's samples. */
bool reel_spans_reads(const struct reel_spans *spans, const struct reel_event *event);

/** The samples that a span was made from. `data` is NULL in one that is missing. */
struct reel_span_sources {
	struct reel_record start, end;
};

/** With keep_sources, for a span sample behind the stage; it lasts as long as the batch. NULL for a stored span. */
const struct reel_span_sources *reel_spans_sources(const struct reel_spans *spans, const struct reel_record *record);
