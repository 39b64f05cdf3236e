/*
 * Collects what a walk attributes, and turns it into a case's causes and path. Time on a CPU is pooled for each thread,
 * and shared out among the samples that fell into it, so that many short stretches get stacks too.
 */
#pragma once

#include "analysis/critical_path/explanation.h"
#include "analysis/critical_path/history.h"

/** One wait of the chain that leads to where the walk is. */
struct reel_hop {
	const struct reel_hop *outer; // The wait that this thread is being followed for; NULL for the case's thread.
	uint32_t thread;
	uint32_t depth;
	const struct reel_interval *wait;
	bool is_guessed;     // Its owner is a process, of which the next thread is only the likeliest.
	bool is_before_hole; // The recording misses a part of what the thread did between this wait and its reply.
	bool reaches_back;   // The next thread is followed to before this wait began.
};

/** A stretch of time, and its cause. */
struct reel_attribution {
	enum reel_cause_kind kind;
	enum reel_gap gap;
	struct reel_range range;
	uint32_t thread;	   // Or REEL_NO_THREAD.
	uint32_t stack;		   // Of a wait.
	const char *object, *path; // Owned by the history; or NULL.
	uint32_t device_number;
	uint32_t cpu;	      // Of the kind cpu-wait: the CPU that was waited for.
	uint32_t cycle_start; // Of a deadlock: the depth of the first wait that is part of the cycle.
};

/** All findings of one kind, thread and object. */
struct reel_pool {
	struct reel_attribution longest;
	const char *comm;
	uint64_t ns;
	struct reel_table weights; // By stack: nanoseconds of waits, or periods of samples.
	REEL_VEC(struct reel_hop) chain;
};

struct reel_raw_step {
	struct reel_range range;
	uint32_t depth, thread, stack;
	enum reel_cause_kind kind;
	const char *waits_for;
	uint32_t cpu, waker_tid;
};

/** Zero it, and set the first two members. */
struct reel_cause_tally {
	struct reel_history *history; // Borrowed, as is the next.
	struct reel_explanation *explanation;
	struct reel_table named; // By stack, its frames in the explanation. It outlasts a case.
	struct reel_intern pool_keys;
	REEL_VEC(struct reel_pool) pools;
	REEL_VEC(struct reel_raw_step) steps;
	uint64_t shortest_step, omitted_steps;
};

/** `outer` is the wait that the finding's time belongs to, or NULL. Failures show in history->failed. */
void reel_tally_finding(struct reel_cause_tally *tally, const struct reel_hop *outer, struct reel_attribution finding);
/** The step of a wait whose time has gone to deeper threads. `waker` woke it, or is REEL_NO_THREAD. */
void reel_tally_hop(struct reel_cause_tally *tally, const struct reel_hop *hop, struct reel_range range,
		    uint32_t waker);
struct reel_named_stack reel_tally_stack(struct reel_cause_tally *tally, uint32_t stack);
struct reel_party reel_tally_party(struct reel_cause_tally *tally, uint32_t thread, uint64_t time, uint32_t stack);
/** Moves the steps into the case. */
void reel_tally_take_path(struct reel_cause_tally *tally, struct reel_explained_case *item);
/** Makes it ready for another case. */
void reel_tally_clear(struct reel_cause_tally *tally);
void reel_cause_tally_release(struct reel_cause_tally *tally);
