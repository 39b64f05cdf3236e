/* The scheduler's history: for each stay of a thread on a CPU, how long it waited before and how long it ran. */
#pragma once

#include "query/query.h"

/** A thread as a line names it. */
struct reel_timehist_name {
	uint32_t pid, tid;	// The pid may be REEL_NO_ID. A tid of 0 is a CPU's idle task.
	struct reel_bytes comm; // Borrowed; may be empty.
};

enum reel_timehist_kind { REEL_TIMEHIST_SWITCH, REEL_TIMEHIST_WAKEUP, REEL_TIMEHIST_MIGRATION };

/** It lasts for the callback. Times that the recording does not tell are 0. */
struct reel_timehist_line {
	enum reel_timehist_kind kind;
	const struct reel_record *record;
	uint32_t cpu;
	struct reel_timehist_name task; // It leaves the CPU; or it wakes or moves another.
	struct reel_timehist_name
		other;	// The next on the CPU, the one woken or the one moved. Its tid may be REEL_NO_ID.
	uint64_t wait;	// From its previous switch to getting the CPU,
	uint64_t delay; // of which it was runnable for this long.
	uint64_t run;
	char state;
	uint32_t from_cpu, to_cpu; // Of a migration.
};

struct reel_timehist_task {
	uint32_t pid, tid, parent_pid;
	char comm[64];
	bool has_exited;
	uint64_t switches, migrations;
	uint64_t runs, run_total, run_min, run_max; // Of the stays whose length is known.
	double run_squares;
	uint64_t wait_total, delay_total, delay_max;
	uint64_t delay_max_end; // When the longest delay ended.
};

struct reel_timehist_cpu {
	uint32_t cpu;
	uint64_t idle;
};

struct reel_timehist_summary {
	REEL_VEC(struct reel_timehist_task) tasks; // By tid.
	REEL_VEC(struct reel_timehist_cpu) cpus;   // By number. Empty unless the idle tasks were recorded.
	uint64_t first_time, last_time;
};

struct reel_timehist_options {
	bool wakeups, migrations; // Give those lines too.
	bool next;		  // Name the next task in a switch's line.
	/** Both may be NULL. They come in time order, on one thread at a time; `flush` after each batch. */
	struct reel_error *(*line)(void *context, const struct reel_timehist_line *line);
	struct reel_error *(*flush)(void *context);
	void *context;
};

/** Fails if the recording cannot give a history, and says how to record one. Else scans it whole. */
struct reel_error *reel_timehist_scan(struct reel_recording *recording);
/** The recording must be scanned whole: the selectors choose lines, but all events count towards their times. */
struct reel_error *reel_timehist_run(struct reel_query *query, const struct reel_timehist_options *options,
				     struct reel_timehist_summary *summary);
void reel_timehist_summary_release(struct reel_timehist_summary *summary);
