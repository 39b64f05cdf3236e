/*
 * The inside of the span stage. An engine follows one run of a recorder, through one port for each of its files.
 * A rule is one definition's state in an engine, and a hook ties a rule to one event of a port.
 */
#pragma once

#include "format/span_fields.h"
#include "format/syscalls.h"
#include "os/timed_call.h"
#include "sched/model.h"
#include "spans/span_definition.h"
#include "spans/span_edges.h"
#include "spans/span_options.h"
#include "spans/span_source.h"

#define REEL_SPAN_CACHE_LINE 64
#define REEL_SPAN_FORESIGHT 32
#define REEL_SPAN_MAX_WATCHES 32
#define REEL_SPAN_DEFAULT_MAX_OPEN 262144
#define REEL_SPAN_MAX_STACK_BYTES REEL_MIB(128)

/** The model's thread, and what spans keep of it. What each switch needs comes first. */
struct reel_span_thread {
	struct reel_sched_thread sched;
	struct reel_open_span *offcpu, *wakeup, *cpu_wait, *stall; // Borrowed; also among `spans`.
	struct reel_open_span *spans;				   // Borrowed; those that have this thread's stack.
	uint32_t listed_pid;					   // The process whose list it is in, plus one.
	uint32_t stack_cpu;					   // Of its last switch.
	bool has_slept;						   // `stack` is where it last left a CPU.
	bool waits_since_start; // Its first news was a wake-up, and it has not run yet.
	bool has_called;	// It has been seen entering or leaving a system call.
	bool knows_width, is_32_bit;
	struct reel_span_source stack;	     // Of its last switch.
	struct reel_span_source brief_stack; // Of its last brief wait that had one,
	uint64_t brief_length;		     // and that wait's length; or 0.
	uint64_t last_exec;
	uint64_t jumped_from;		 // Its stack pointer at its last throw or longjmp, until the next catch; or 0.
	uint64_t thrown_from, caught_at; // The same as it was at its last catch, and the time of that.
	struct reel_span_thread *next, *previous; // Borrowed; in its process.
};

enum reel_visibility {
	REEL_SHOWN,
	REEL_TENTATIVE, // It is a span only if its end comes.
	REEL_MUTED,	// It is never written. It is tracked so that its end is not matched to another span.
	REEL_CLAIMED,	// It has a thread and a stack, and waits for its start.
};

/** A call of a probed function that has not returned; see span_calls.h. */
struct reel_open_call {
	uint64_t frame;	  // The stack pointer at its entry.
	uint64_t caller;  // Its return address, or in Go its goroutine.
	uint64_t left_at; // When its thread last threw or called longjmp, which may have left it; or 0.
	bool is_go;
	bool seen_above; // Its thread has since been higher up the stack, or on another stack.
	bool looks_gone; // A look at the running program found it over.
	bool is_left;	 // It is taken to have ended at left_at, and the watches have been told.
};

/** Its pointers are borrowed. What every span needs comes first, up to the start of the label. */
struct reel_open_span {
	_Alignas(REEL_SPAN_CACHE_LINE) struct reel_span_rule *rule;
	const struct reel_span_port *port;	// Of its start.
	struct reel_span_thread *thread;	// Whose stack it has.
	struct reel_open_span *older, *newer;	// In its rule.
	struct reel_open_span *next, **pointer; // In its thread, and what points to it there.
	struct reel_held *place;		// Where it will be written, if that is not at its end.
	uint64_t start, from;			// Before `from`, it has been written already.
	uint64_t serial, key[2];
	int64_t value;
	uint64_t ready; // When an offcpu span's thread became runnable; or 0.
	uint32_t pid;	// Its thread's, when it started: the tid can pass to another process.
	uint32_t cpu, waker_pid, waker_tid, waker_cpu;
	uint32_t alerted; // A bit for each of the rule's watches.
	enum reel_visibility visibility;
	bool is_keyed, dies_with_thread, open_start, approximate;
	bool is_call, has_more; // `call` and `more` are in use.
	uint8_t interrupt, label_size;
	uint8_t label[REEL_SPAN_MAX_LABEL];

	uint32_t depth;
	uint64_t hash;
	struct reel_open_span *outer, *inner; // With the same key.
	struct reel_span_source source, waker;
	struct reel_open_call call;
	struct reel_buffer more; // Owned; the arguments of its probes, as in span_fields.h.
};

struct reel_span_watch {
	uint64_t threshold;
	reel_span_alert_fn *alert;
	void *context;
	struct reel_open_span *passed; // Borrowed; the newest open span that is known to be over the threshold.
};

struct reel_unmatched {
	uint64_t starts, ends;
};

struct reel_span_rule {
	const struct reel_span_definition *definition; // Borrowed.
	size_t index;
	bool is_per_cpu;	   // Both ends of a span are on one CPU.
	bool key_is_thread;	   // The key is one tid.
	bool switches_stacks;	   // A call has returned after its thread was seen above it: there are coroutines.
	bool jumps_between_stacks; // The same after a longjmp, so that tells nothing about the end of a call.
	struct reel_open_span *oldest, *newest; // Owned.
	size_t open_count;
	struct reel_table by_key;	    // The innermost span of each.
	struct reel_span_counts counts;	    // Within the range.
	uint64_t closed;		    // At any time.
	struct reel_unmatched shown, noted; // Of those counts: written as spans with an open side, and told in notes.
	REEL_VEC(struct reel_span_watch) watches;
};

struct reel_span_engine;
struct reel_span_hook;
typedef struct reel_error *reel_span_hook_fn(struct reel_span_engine *engine, const struct reel_span_hook *hook,
					     const struct reel_record *record);

/** The start of a struct that holds what `run` needs. */
struct reel_span_hook {
	reel_span_hook_fn *run;
	void (*release)(struct reel_span_hook *hook); // Frees what the hook owns, but not the hook; or NULL.
	struct reel_span_port *port;		      // Borrowed.
	struct reel_span_hook *next;		      // Owned; for the same event.
	const struct reel_field *subject;	      // Borrowed; names a thread that it will look up. Or NULL.
	bool ignores_own_thread, needs_every_hit;
};

/** The events that one definition's samples go to. Borrowed, and NULL where there is none. */
struct reel_span_outlet {
	const struct reel_event *span, *waker;
	bool is_computed;
};

struct reel_span_port {
	struct reel_sched_source source; // First, so that a change's source leads to its port.
	struct reel_span_engine *engine; // Borrowed, as is the next.
	struct reel_meta *meta;
	REEL_VEC(struct reel_span_hook *) hooks;			  // Owned; by event index.
	REEL_VEC(struct reel_span_outlet) outlets;			  // By rule.
	struct reel_span_rule *offcpu, *wakeup, *cpu_wait, *stall, *stat; // Borrowed; those that are computed here.
	bool borrows_stacks;						  // Only some waits have a stack of their own.
	int64_t shift; // From the clock in the file's bytes to that of the records' keys.
	struct reel_syscalls syscalls;
};

struct reel_span_engine {
	const struct reel_span_options *options; // Borrowed.
	struct reel_span_output *output;	 // Borrowed.
	REEL_VEC(struct reel_span_rule) rules;	 // One for each definition. They never move.

	struct reel_sched sched; // Has the clock, the recording's start, the losses and the threads.
	uint64_t end;		 // Of the recording, as far as that is known.
	struct reel_range range; // Spans are cut to it. The records outside it count too, as they start and end them.
	struct reel_span_edges edges;	  // In a pass over recordings.
	struct reel_span_port *last_port; // Borrowed; that of edges.last.
	uint64_t finish_after;		  // Later records are of no interest.
	bool is_finished;
	bool drops_foreign; // It is live, and sorts out events that were opened for all tasks.
	bool drop_record;   // Set by a hook.

	struct reel_table blind_cpus; // By CPU, until when events are being lost there.
	struct reel_table processes;  // The head of each process's list of threads, by pid.
	size_t sweep_at;
	struct reel_open_span *spare; // Owned.
	size_t open_count, stack_bytes;
	uint64_t serial;
	struct reel_timed_caller looker; // Reads the stacks of overdue calls.
};

static inline bool reel_span_keeps_sources(const struct reel_span_engine *engine)
{
	return !engine->options->no_stacks || engine->options->keep_sources;
}

static inline bool reel_span_seems_left(const struct reel_open_span *span)
{
	return span->is_call &&
	       (span->call.left_at || span->call.looks_gone || (span->call.seen_above && !span->rule->switches_stacks));
}
