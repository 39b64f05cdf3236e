/*
 * Picks, from the records on one side of a cut, the few on which the spans inside it depend: for each event, the one
 * nearest to the cut of each thread, and of each thread that a payload names; and the block requests that
 * are under way. For any one thread these are an unbroken run of its history, which settles its state at the edge.
 */
#pragma once

#include "order/batch.h"
#include "sched/pid_map.h"

/** Zeroed but for the first two members. */
struct reel_outer_records {
	bool is_before; // They precede the cut, so the last of a kind is the nearest. Otherwise the first is.
	uint64_t edge;

	struct reel_table nearest;   // From a hash of a kind to an owned struct.
	struct reel_table outsiders; // By tid: when it exited before the cut, or was born after it.
	struct reel_table switches;  // By tid: how often it was seen to leave or get a CPU.
	struct reel_pid_map pids;
	size_t requests;
	REEL_VEC(struct reel_outer_event) events; // By kind.
};

/** Takes any record, in time order. Its event must outlast this struct. */
struct reel_error *reel_outer_records_see(struct reel_outer_records *outer, const struct reel_record *record);
/** Whether records that lie further from the cut could change nothing about this thread's waits in it. */
bool reel_outer_records_settle(const struct reel_outer_records *outer, uint32_t tid);
/** Puts what was picked in an empty batch, in time order. */
struct reel_error *reel_outer_records_take(struct reel_outer_records *outer, struct reel_batch *batch);
/** The threads that a record is of or names, once it has been seen. REEL_NO_ID for each that it lacks. */
void reel_outer_records_threads(const struct reel_outer_records *outer, const struct reel_record *record,
				uint32_t tids[2]);
void reel_outer_records_release(struct reel_outer_records *outer);
