/* Fills a history from the scheduler model, one stretch of time after another. */
#pragma once

#include "analysis/critical_path/history.h"
#include "analysis/sched_inputs.h"

/** Zero it, and set `history`. */
struct reel_history_reader {
	struct reel_history *history; // Borrowed.
	struct reel_sched_inputs inputs;
	struct reel_range coverage;	    // Of the recording.
	const struct reel_event *cpu_event; // Whose samples say where a running thread was; or NULL.
};

/** Finds the losses, and reads the notes of the whole recording, which are few. The recording must be scanned. */
struct reel_error *reel_history_reader_open(struct reel_history_reader *reader);
/** Each range must start after the last one's end. */
struct reel_error *reel_history_read(struct reel_history_reader *reader, struct reel_range range);
/** Runs the model alone over a range, for another listener. Afterwards, the model has each thread's last state. */
struct reel_error *reel_history_replay(struct reel_history_reader *reader, struct reel_range range,
				       const struct reel_sched_options *options);
void reel_history_reader_release(struct reel_history_reader *reader);

static inline struct reel_sched *reel_history_model(const struct reel_history_reader *reader)
{
	return &reader->inputs.items[0].sched;
}

/** When the thread's present state is last known to hold: at `time`, or where events began to go missing. */
uint64_t reel_history_known_until(const struct reel_history *history, const struct reel_sched_thread *thread,
				  uint64_t time);

static inline bool reel_record_has_stack(const struct reel_record *record)
{
	return record && record->type == REEL_RECORD_SAMPLE &&
	       record->event->attr.sample_type & (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER);
}
