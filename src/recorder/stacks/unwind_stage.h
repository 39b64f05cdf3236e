/*
 * The way of the samples that come with registers and a stack copy, ahead of all other stages. The recorder's thread
 * sorts them among the task records, follows a task state of the stage's own, and pairs each sample with the maps of
 * its moment. That makes a job, which the thread `reel-unwind` turns into samples with ordinary call chains. The stream
 * goes on only as far as the jobs are done. If the worker is far behind or stuck, the recorder's thread does the job
 * itself without unwinding: those stacks are marked as truncated, and counted. Only the recorder's thread calls this.
 */
#pragma once

#include "os/work_queue.h"
#include "recorder/shared/chunk_pool.h"
#include "recorder/shared/status.h"
#include "recorder/stacks/python_stacks.h"
#include "recorder/stacks/unwinder.h"

/** All pointers are borrowed. */
struct reel_unwind_options {
	const struct reel_meta *ring_meta, *meta; // The events as the kernel gives them, and as they are stored.
	struct reel_unwinder *unwinder;
	struct reel_python_stacks *python; // Or NULL.
	struct reel_chunk_pool *pool;	   // For the stored samples.
	struct reel_work_queue *recorder;  // Is woken when a job is done.
	struct reel_status *status;
	uint64_t (*now)(const void *context); // On the records' clock.
	const void *context;
};

struct reel_unwind_stage;

struct reel_error *reel_unwind_stage_new(const struct reel_unwind_options *options, struct reel_unwind_stage **out);
/** Waits for the worker. */
void reel_unwind_stage_free(struct reel_unwind_stage *stage);

/** Starts the task state anew from records that describe /proc: at the start, and after task records were lost. */
struct reel_error *reel_unwind_stage_describe(struct reel_unwind_stage *stage, struct reel_bytes records);
/** Takes a chunk of task records, or one of samples to unwind. */
struct reel_error *reel_unwind_stage_add(struct reel_unwind_stage *stage, struct reel_chunk *chunk);
/**
 * Sets to work on the samples before *time, and adds those that are done to `chunks`. Lowers *time to that of the first
 * that are not. With `waits` there are none such.
 */
struct reel_error *reel_unwind_stage_advance(struct reel_unwind_stage *stage, uint64_t *time, bool waits,
					     struct reel_chunks *chunks);
