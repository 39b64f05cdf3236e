/*
 * The inside of the span stage. An engine follows one run of a recorder, through one port for each of its files.
 * A rule is one definition's state in an engine, and a hook ties a rule to one event of a port.
 */
#pragma once

#include "format/syscalls.h"
#include "sched/sched.h"
#include "sched/span_losses.h"
#include "spans/span_definition.h"
#include "spans/span_options.h"
#include "spans/span_source.h"

#define REEL_SPAN_CACHE_LINE 64
#define REEL_SPAN_FORESIGHT 32
#define REEL_SPAN_MAX_WATCHES 32
#define REEL_SPAN_DEFAULT_MAX_OPEN 262144
#define REEL_SPAN_MAX_STACK_BYTES REEL_MIB(128)

enum reel_whereabouts { REEL_UNSEEN, REEL_ON_CPU, REEL_OFF_CPU };

/** What each switch needs comes first, in one cache line. */
struct reel_span_thread {
	_Alignas(REEL_SPAN_CACHE_LINE) uint32_t tid;
	uint32_t pid;
	uint32_t epoch; // The engine's, when `where`, `state` and `stack` were last true.
	enum reel_whereabouts where;
	struct reel_open_span *offcpu, *wakeup; // Borrowed; also among `spans`.
	struct reel_open_span *spans;		// Borrowed; those that have this thread's stack.
	uint64_t exited;			// When, or 0.
	uint32_t stack_cpu;			// REEL_NO_ID while `stack` is from no switch.
	char state;				// That it last left its CPU in, or 0.
	bool is_known;				// The recording describes it.
	bool is_own;				// It has switch records of its own, so it is one of those recorded.
	bool is_new;				// It was born during the recording.
	bool has_called;			// It has been seen entering or leaving a system call.
	bool knows_width, is_32_bit;
	struct reel_span_source stack; // Of its last switch, or without those of its last sample.
	uint64_t last_exec;
	struct reel_span_thread *next, *previous; // Borrowed; in its process.
};

enum reel_visibility {
	REEL_SHOWN,
	REEL_TENTATIVE, // It is a span only if its end comes.
	REEL_MUTED,	// It is never written. It is tracked so that its end is not matched to another span.
	REEL_CLAIMED,	// It has a thread and a stack, and waits for its start.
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
	uint32_t pid; // Its thread's, when it started: the tid can pass to another process.
	uint32_t cpu, waker_pid, waker_tid, waker_cpu;
	uint32_t alerted; // A bit for each of the rule's watches.
	enum reel_visibility visibility;
	bool is_keyed, dies_with_thread, open_start, approximate, woken_by_interrupt;
	uint8_t label_size;
	uint8_t label[REEL_SPAN_MAX_LABEL];

	uint32_t depth;
	uint64_t hash;
	struct reel_open_span *outer, *inner; // With the same key.
	struct reel_span_source source, waker;
};

struct reel_span_watch {
	uint64_t threshold;
	reel_span_alert_fn *alert;
	void *context;
	struct reel_open_span *passed; // Borrowed; the newest open span that is known to be over the threshold.
};

struct reel_span_rule {
	const struct reel_span_definition *definition; // Borrowed.
	size_t index;
	bool is_per_cpu;			// Both ends of a span are on one CPU.
	bool key_is_thread;			// The key is one tid.
	struct reel_open_span *oldest, *newest; // Owned.
	size_t open_count;
	struct reel_table by_key; // The innermost span of each.
	struct reel_span_counts counts;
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
	struct reel_span_engine *engine; // Borrowed, as are the next two.
	struct reel_meta *meta;
	const struct reel_tasks *tasks;
	REEL_VEC(struct reel_span_hook *) hooks;       // Owned; by event index.
	REEL_VEC(struct reel_span_outlet) outlets;     // By rule.
	struct reel_span_rule *offcpu, *wakeup, *stat; // Borrowed; those that are computed here.
	int64_t shift;		      // From the clock in the file's bytes to that of the records' keys.
	struct reel_span_hook *wakes; // Borrowed; the one for wake-ups, or NULL.
	bool has_switch_samples;
	struct reel_syscalls syscalls;
};

struct reel_span_engine {
	const struct reel_span_options *options; // Borrowed.
	struct reel_span_output *output;	 // Borrowed.
	REEL_VEC(struct reel_span_rule) rules;	 // One for each definition. They never move.

	struct reel_key now;
	uint64_t next_alarm;   // No loss begins or ends, and the engine does not finish, before this time.
	uint64_t begin, end;   // What the recording covers, as far as that is known. A begin of 0 is not known.
	uint64_t finish_after; // Later records are of no interest.
	bool is_finished;
	bool is_per_task;	 // It has the events of some tasks only, so switch records tell when they run.
	bool drops_foreign;	 // It is live, and sorts out events that were opened for all tasks.
	bool drop_record;	 // Set by a hook.
	bool has_gaps;		 // Events were lost, or threads forgotten.
	uint64_t missed_returns; // Threads that left a CPU twice in a row.

	struct reel_span_losses losses;
	size_t next_loss;
	uint64_t blind_until;	      // Events are being lost somewhere until then.
	struct reel_table blind_cpus; // The same for each CPU.
	uint32_t epoch;		      // Changes at each edge of a loss.

	struct reel_pid_map pids;
	struct reel_table threads, processes; // Owned threads by tid; the head of each process's list, by pid.
	size_t sweep_at;
	struct reel_open_span *spare; // Owned.
	size_t open_count, stack_bytes;
	uint64_t serial;
};

static inline bool reel_span_keeps_sources(const struct reel_span_engine *engine)
{
	return !engine->options->no_stacks || engine->options->keep_sources;
}

/** Like calloc, for the structs above that start at a cache line. */
static inline void *reel_span_allocate(size_t size)
{
	void *memory = aligned_alloc(REEL_SPAN_CACHE_LINE, size);
	return memory ? memset(memory, 0, size) : NULL;
}
