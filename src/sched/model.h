/*
 * The scheduler model. It takes the records of one machine in time order, and keeps for each thread whether it is
 * running, runnable or blocked, since when, on which CPU, and what woke it. Each change goes to one callback, so a
 * reader never looks at a scheduler event itself. The sources are sched_switch, sched_waking (else sched_wakeup),
 * sched_wakeup_new, switch records, FORK and EXIT, in any combination. Nothing is guessed across lost events: the
 * state is then unknown. The model keeps no history, and one thread at a time may use it.
 */
#pragma once

#include "sched/losses.h"
#include "sched/pid_map.h"
#include "sched/scope.h"
#include "sched/waker.h"

#define REEL_SCHED_ALIGNMENT 64
/** Added to a CPU's number, this is the key of its idle task. */
#define REEL_SCHED_IDLE_KEY (UINT64_C(1) << 32)

enum reel_sched_state {
	REEL_SCHED_UNKNOWN,
	REEL_SCHED_RUNNING,
	REEL_SCHED_RUNNABLE, // It waits for a CPU: woken, preempted or new.
	REEL_SCHED_BLOCKED,  // Without wake-up events, until it runs.
	REEL_SCHED_DEAD,
};

/** The letter of a thread that a switch record shows blocking. Such a record does not say how. */
#define REEL_SCHED_SOME_SLEEP '?'

/** A reader's own data can follow it: see thread_size. It stays in place until reel_sched_drop. */
struct reel_sched_thread {
	uint32_t tid, pid; // The pid may be REEL_NO_ID. A tid of 0 is a CPU's idle task.
	uint32_t epoch;	   // The model's, when the state was last true.
	uint32_t cpu;	   // That it runs on, or last ran on; or REEL_NO_ID.
	uint64_t since;	   // When the state began.
	uint64_t exited;   // When, or 0. Its last switch follows a little later.
	uint8_t state;	   // An enum reel_sched_state.
	char letter;	   // Of the state that it last left a CPU in, such as 'S', 'D' or 'R'. 0 if that was not seen.
	bool is_recorded;  // It is one of the tasks that the recording is of, and not just seen in passing.
	bool is_known;	   // The recording names it.
	bool is_new;	   // It was born during the recording.
	bool is_assumed;   // No event began the state. `since` is the recording's start, and it may be older.
	bool is_woken_early;	 // A wake-up came before it had left its CPU.
	struct reel_waker waker; // Of its present or latest wait.
};

enum reel_sched_event {
	REEL_SCHED_LEAVE,  // It leaves a CPU.
	REEL_SCHED_WAKE,   // Someone wakes it.
	REEL_SCHED_ARRIVE, // It gets a CPU.
	REEL_SCHED_BIRTH,  // It is runnable, or blocked until its sched_wakeup_new. A former user of its tid has had a
			   // FORGET.
	REEL_SCHED_FOUND,  // It was found waiting, or found to be one of the recorded tasks.
	REEL_SCHED_FORGET, // The state ended unseen. After a loss this comes late: the state held until the loss began.
};

/** `thread` still has the state that ends here, which has held from thread->since to `time`. */
struct reel_sched_change {
	enum reel_sched_event event;
	enum reel_sched_state state; // From now on.
	struct reel_sched_thread *thread;
	uint64_t time;
	uint32_t cpu;	   // That it leaves or gets. Of a wake-up, the one that the thread last ran on. Or REEL_NO_ID.
	uint32_t next_tid; // LEAVE: who gets the CPU; 0 is idle. REEL_NO_ID if not known, or outside the pid namespace.
	char letter;	   // LEAVE.
	bool is_effective; // WAKE: it ends a sleep. Otherwise the thread is running, or was preempted.
	struct reel_waker waker; // WAKE and BIRTH.
	/**
	 * NULL for a FORGET, and for the WAKE that comes just before an ARRIVE and is dated back to the LEAVE: a
	 * wake-up can overtake the switch, which shows only when no other one follows.
	 */
	const struct reel_record *record;
	const struct reel_sched_source *source;
	const struct reel_sched_fields *fields; // NULL unless the record is a tracepoint's sample.
};

struct reel_sched_options {
	struct reel_error *(*on_change)(void *context, const struct reel_sched_change *change);
	/** NULL, or hears that events begin to go missing. Every thread's state is unknown from loss->after on. */
	struct reel_error *(*on_loss)(void *context, const struct reel_sched_loss *loss);
	/** NULL, or frees what the reader's part of a thread owns. */
	void (*release_thread)(struct reel_sched_thread *thread);
	void *context;
	size_t thread_size;	 // Of a struct that starts with a reel_sched_thread, and is zero at first. 0: none.
	bool follows_idle;	 // Each CPU's idle task is a thread too.
	bool follows_others;	 // So are all tasks that an event names, even where only part of their life is seen.
	bool assumes_after_loss; // A thread's first news after a loss dates its state back to the end of that.
	struct reel_kernel_names kernel_names;
};

/** Zero it, and set the options, the scope and, if they are known ahead, the losses and the start. */
struct reel_sched {
	struct reel_sched_options options;
	struct reel_sched_scope scope;
	struct reel_sched_losses losses;
	uint64_t begin; // Of the recording. If it is 0, the first sample or switch sets it.
	struct reel_key now;

	uint64_t next_alarm;	 // No loss begins or ends before this time. Set it to 0 after changing the losses.
	size_t next_loss;	 // The first that has not begun.
	uint64_t blind_until;	 // Events are being lost somewhere until then.
	uint32_t epoch;		 // Changes at each edge of a loss.
	bool has_gaps;		 // Events were lost, or living threads dropped.
	uint64_t missed_returns; // Recorded threads that left a CPU twice in a row.

	struct reel_pid_map pids;
	struct reel_table threads;	 // Owned; by tid.
	REEL_VEC(uint32_t) holders;	 // By CPU, the thread that is running there; or 0.
	struct reel_table last_switches; // By CPU, while the scope misses CPUs.
	struct reel_table landmarks;	 // For reel_waker_find.
};

/** Takes any record. `source` describes its file. */
struct reel_error *reel_sched_see(struct reel_sched *sched, const struct reel_sched_source *source,
				  const struct reel_record *record);
/* The three steps of reel_sched_see, for a caller with work between them. The first is due from next_alarm on. */
struct reel_error *reel_sched_advance(struct reel_sched *sched, uint64_t time);
REEL_INLINE void reel_sched_set_clock(struct reel_sched *sched, const struct reel_record *record)
{
	// A late record takes effect now: its own time has passed for the readers.
	uint64_t time = record->key.time;
	sched->now = (struct reel_key){ REEL_MAX(time, sched->now.time), record->key.position };
	if (REEL_UNLIKELY(time < sched->begin || !sched->begin) &&
	    (record->type == REEL_RECORD_SAMPLE || record->type == REEL_RECORD_SWITCH ||
	     record->type == REEL_RECORD_SWITCH_CPU_WIDE))
		sched->begin = time;
}
struct reel_error *reel_sched_apply(struct reel_sched *sched, const struct reel_sched_source *source,
				    const struct reel_record *record);

/**
 * For a recorded thread that /proc shows off the CPU, in the state `letter`. If nothing is known of it yet, it has
 * waited since the recording's start, or after a loss from now on. `record` may be NULL.
 */
struct reel_error *reel_sched_assume_blocked(struct reel_sched *sched, const struct reel_sched_source *source,
					     uint32_t pid, uint32_t tid, char letter, const struct reel_record *record);

/** For a stream, before more losses are added: removes those that have begun. */
void reel_sched_drop_past_losses(struct reel_sched *sched);

/** Reports that the thread's state ended unseen. */
struct reel_error *reel_sched_forget(struct reel_sched *sched, const struct reel_sched_source *source,
				     struct reel_sched_thread *thread);
/** Forgets a thread that has left the recorded cgroup. It is recorded again from its next switch record on. */
struct reel_error *reel_sched_dismiss(struct reel_sched *sched, const struct reel_sched_source *source,
				      struct reel_sched_thread *thread);

/** Finds or adds a thread, whose key is its tid. `pid` may be REEL_NO_ID. */
struct reel_error *reel_sched_add_thread(struct reel_sched *sched, const struct reel_sched_source *source, uint32_t pid,
					 uint64_t key, struct reel_sched_thread **found);
REEL_INLINE struct reel_error *reel_sched_thread(struct reel_sched *sched, const struct reel_sched_source *source,
						 uint32_t pid, uint32_t tid, struct reel_sched_thread **thread)
{
	struct reel_sched_thread *found = *thread = reel_table_get(&sched->threads, tid);
	if (REEL_LIKELY(found && found->epoch == sched->epoch && (found->pid == pid || pid == REEL_NO_ID)))
		return NULL;
	return reel_sched_add_thread(sched, source, pid, tid, thread);
}

/** The name that the change's tracepoint has for its thread. May be empty. */
struct reel_bytes reel_sched_comm(const struct reel_sched_change *change);

/** Steps through the threads from *position = 0 until NULL, in no fixed order. */
struct reel_sched_thread *reel_sched_next_thread(const struct reel_sched *sched, size_t *position);
/** Frees a thread, for a reader that runs for long. */
void reel_sched_drop(struct reel_sched *sched, struct reel_sched_thread *thread);
/** Forgets all but the options, the scope and the losses, for another pass. */
void reel_sched_reset(struct reel_sched *sched);
void reel_sched_release(struct reel_sched *sched);

/** Whether no loss has come since the thread's last change, so that its state still holds. */
static inline bool reel_sched_is_current(const struct reel_sched *sched, const struct reel_sched_thread *thread)
{
	return thread->epoch == sched->epoch;
}

/** Whether the thread was born during the recording, and has not run yet. */
static inline bool reel_sched_is_unstarted(const struct reel_sched_thread *thread)
{
	return thread->is_new && thread->cpu == REEL_NO_ID;
}

/** A thread's first sched_switch comes before the switch record that shows it to be a recorded one. */
static inline bool reel_sched_may_be_recorded(const struct reel_sched *sched, const struct reel_sched_thread *thread)
{
	return thread->is_recorded ||
	       (sched->scope.tasks == REEL_SCHED_SWITCHING_TASKS && thread->is_known && thread->tid);
}

/** Whether a task that an event names is none of the recorded ones. `pid` may be REEL_NO_ID. */
bool reel_sched_is_outsider(const struct reel_sched *sched, const struct reel_sched_source *source, uint32_t pid,
			    uint32_t tid);

/** The rule for what spans and triggers cover: a recorded task, on a recorded CPU. `cpu` may be REEL_NO_ID. */
static inline bool reel_sched_covers(const struct reel_sched *sched, const struct reel_sched_thread *thread,
				     uint32_t cpu)
{
	return thread->is_recorded && reel_sched_scope_has_cpu(&sched->scope, cpu);
}
