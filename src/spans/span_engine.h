/*
 * The inside of the span stage. An engine follows one run of a recorder, through one port for each of its files.
 * A rule is one definition's state in an engine, and a hook ties a rule to one event of a port.
 */
#pragma once

#include "format/syscalls.h"
#include "sched/sched.h"
#include "sched/span_losses.h"
#include "spans/span_definition.h"
#include "spans/span_source.h"
#include "spans/spans.h"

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
	REEL_MUTED,	// It only keeps its end from being taken for another's.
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

/* span_engine.c */

struct reel_error *reel_span_engine_new(const struct reel_span_definitions *definitions,
					const struct reel_span_options *options, struct reel_span_output *output,
					struct reel_span_engine **engine);
/** Forgets all but the rules and the losses. */
void reel_span_engine_reset(struct reel_span_engine *engine);
void reel_span_engine_free(struct reel_span_engine *engine);
/** Hears of a record of `port`, and writes the spans that belong before it. */
struct reel_error *reel_span_engine_see(struct reel_span_port *port, const struct reel_record *record);
/** Fetches into the cache what it will need for these records, which are at most REEL_SPAN_FORESIGHT. */
void reel_span_engine_foresee(const struct reel_span_port *port, const struct reel_record *records, size_t count);
/** Lets time pass. */
struct reel_error *reel_span_engine_advance(struct reel_span_engine *engine, uint64_t time);
/** Writes the open spans, cut at `edge`. With `is_final` nothing follows the edge. */
struct reel_error *reel_span_engine_cut(struct reel_span_engine *engine, uint64_t edge, uint64_t stamp, bool is_final);
/** Writes and counts the open spans, and takes no more records. */
struct reel_error *reel_span_engine_finish(struct reel_span_engine *engine);

/* span_threads.c */

/** Finds or adds it. `pid` may be REEL_NO_ID. NULL when memory runs out. Threads stay in place until the sweep. */
struct reel_span_thread *reel_span_thread_add(struct reel_span_port *port, uint32_t pid, uint32_t tid);
void reel_span_threads_sweep(struct reel_span_engine *engine);
void reel_span_threads_release(struct reel_span_engine *engine);
/** For FORK, EXIT, COMM and MMAP records. */
struct reel_error *reel_span_threads_follow(struct reel_span_port *port, const struct reel_record *record);

static inline struct reel_span_thread *reel_span_thread_get(struct reel_span_port *port, uint32_t pid, uint32_t tid)
{
	struct reel_span_thread *thread = reel_table_get(&port->engine->threads, tid);
	if (REEL_LIKELY(thread && thread->epoch == port->engine->epoch && (thread->pid == pid || pid == REEL_NO_ID)))
		return thread;
	return reel_span_thread_add(port, pid, tid);
}

/* span_open.c */

/** Whether events that a span starting now on `cpu` would depend on may be getting lost. */
static inline bool reel_span_is_blind(const struct reel_span_engine *engine, const struct reel_span_rule *rule,
				      uint32_t cpu)
{
	if (REEL_LIKELY(engine->now.time >= engine->blind_until))
		return false;
	const union reel_value *here = reel_table_find(&engine->blind_cpus, cpu);
	const union reel_value *anywhere = reel_table_find(&engine->blind_cpus, REEL_NO_ID);
	return !rule->is_per_cpu || (here && engine->now.time < here->number) ||
	       (anywhere && engine->now.time < anywhere->number);
}

/** Starts a span now, with no key and no stack. NULL when memory runs out. */
struct reel_open_span *reel_span_open(struct reel_span_port *port, struct reel_span_rule *rule,
				      struct reel_span_thread *thread, uint32_t cpu);
/** Makes it the innermost span under `hash`. */
struct reel_error *reel_span_set_key(struct reel_open_span *span, uint64_t hash);
void reel_span_set_label(struct reel_open_span *span, struct reel_bytes label);
/** Keeps what the options ask for of `sample`. */
struct reel_error *reel_span_set_source(struct reel_open_span *span, struct reel_span_source *source,
					const struct reel_record *sample);
struct reel_error *reel_span_copy_source(struct reel_open_span *span, const struct reel_span_source *from);
/** Makes it start now, as the newest of its rule. */
void reel_span_restart(struct reel_open_span *span);
/** These three free the span. The first writes it as ending now, at `end`. */
struct reel_error *reel_span_close(struct reel_open_span *span, const struct reel_record *end);
struct reel_error *reel_span_give_up(struct reel_open_span *span);
void reel_span_discard(struct reel_open_span *span);
void reel_span_count_stray_start(struct reel_span_engine *engine, struct reel_span_rule *rule);
void reel_span_count_stray_end(struct reel_span_engine *engine, struct reel_span_rule *rule);
void reel_span_count_blind_start(struct reel_span_engine *engine, struct reel_span_rule *rule);
/** Gives up the oldest spans until the rest are within the limits. */
struct reel_error *reel_span_evict(struct reel_span_engine *engine);
/** Alerts the watches to the open spans that have passed their thresholds by `time`. */
void reel_span_alert_overdue(struct reel_span_rule *rule, uint64_t time);
void reel_span_release_spare(struct reel_span_engine *engine);

/* span_port.c */

/** What a definition needs that the port's events lack is an error with REEL_ERR_UNSUPPORTED. */
struct reel_error *reel_span_port_bind(struct reel_span_port *port, struct reel_span_rule *rule);
/** Allocates a zeroed struct of `size` bytes that starts with a hook, and adds it behind the event's others. */
struct reel_error *reel_span_port_hook(struct reel_span_port *port, const struct reel_event *event, size_t size,
				       reel_span_hook_fn *run, struct reel_span_hook **hook);
/** Fails unless the event is there, and its samples have what spans need. */
struct reel_error *reel_span_port_event(const struct reel_span_port *port, const char *name,
					const struct reel_event **event);
void reel_span_port_release(struct reel_span_port *port);

/** The events that the spans of a definition, and their companions, take their stacks from. Either may be NULL. */
struct reel_span_stacks {
	const struct reel_event *span, *waker;
};

/* span_pairs.c and span_sched.c */

struct reel_error *reel_span_bind_pairs(struct reel_span_port *port, struct reel_span_rule *rule,
					struct reel_span_stacks *stacks);
struct reel_error *reel_span_bind_sched(struct reel_span_port *port, struct reel_span_rule *rule,
					struct reel_span_stacks *stacks);
/** For SWITCH and SWITCH_CPU_WIDE records. */
struct reel_error *reel_span_follow_switch(struct reel_span_port *port, const struct reel_record *record);
