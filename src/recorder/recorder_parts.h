/* The inside of a recorder, for the files that make it up. */
#pragma once

#include "os/poller.h"
#include "recorder/drain.h"
#include "recorder/live_pass.h"
#include "recorder/recorder.h"
#include "recorder/requests.h"
#include "recorder/shared/sink.h"

/** On the records' clock; UINT64_MAX is never. */
struct reel_timers {
	uint64_t enable, stop, upkeep, hurry, target;
	uint64_t rotate; // When the next file is due. Always a whole number of periods after the start.
};

struct reel_recorder {
	struct reel_recorder_settings settings;
	struct reel_ring_source *source; // Borrowed.
	struct reel_meta *meta;		 // Owned.
	struct reel_tasks *tasks;	 // Owned.
	struct reel_stack_namer *namer;	 // Owned.
	bool is_stream;
	struct reel_recorder_hooks hooks;
	struct reel_poller poller;
	struct reel_table watches; // By descriptor; its values are owned.

	/* These are shared with other threads. */
	struct reel_status status; // The state is in there too.
	struct reel_requests requests;
	struct reel_work_queue queue;
	atomic_bool is_asked_to_stop;
	pthread_mutex_t source_lock;
	bool has_been_on; // Under that lock.

	/* These last for the run. */
	struct reel_drain_groups groups;
	struct reel_chunk_pool *pool;		  // Owned.
	struct reel_keeper *keeper;		  // Owned; or NULL.
	struct reel_retention *retention;	  // Owned; NULL without an output, like the sink.
	struct reel_sink *sink;			  // Owned.
	struct reel_unwinder *unwinder;		  // Owned.
	struct reel_chunk_pool *copies_pool;	  // Owned; NULL unless samples are unwound, like the stage.
	struct reel_python_stacks *python;	  // Owned; NULL unless stacks are unwound.
	struct reel_python_reader *python_reader; // Owned; or NULL.
	struct reel_unwind_stage *unwinding;	  // Owned.
	struct reel_drain *drain;		  // Owned.
	struct reel_after_save after_save;
	struct reel_sink_context sink_context;
	struct reel_live_pass pass;
	struct reel_chunks taken;
	struct reel_timers timers;
	struct reel_target_state target;
	uint64_t start_time;
	uint64_t file_start;		  // Of the last cut.
	uint64_t rate_time, rate_samples; // At the last upkeep.
};

void reel_recorder_set_state(struct reel_recorder *recorder, enum reel_recorder_state state);
/** Waits for at most `timeout`, and then runs the watches that are ready and the work that was posted. */
void reel_recorder_wait(struct reel_recorder *recorder, uint64_t timeout);

/** Gives the pass what has been drained or injected. Every ring has been drained since *time. */
struct reel_error *reel_recorder_collect(struct reel_recorder *recorder, uint64_t *time);
/** Takes the stream as far as `time`, and ends each file that is due on the way. */
struct reel_error *reel_recorder_advance(struct reel_recorder *recorder, uint64_t time);
/** Ends the stream at `end`, and orders the last files. Every request is answered, whatever fails. */
struct reel_error *reel_recorder_conclude(struct reel_recorder *recorder, uint64_t end);
