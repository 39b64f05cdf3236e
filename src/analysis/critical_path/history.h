/*
 * What the scheduler model reported in some stretches of one recording, kept so that it can be read backward: each
 * thread's states, who held each CPU, and the samples and notes that give them stacks.
 */
#pragma once

#include "analysis/stacks.h"
#include "order/recording.h"
#include "sched/model.h"
#include "sched/wait_rules.h"

#define REEL_NO_THREAD UINT32_MAX

/** One state of one thread. Time that no interval covers is unknown. */
struct reel_interval {
	uint64_t start, end;
	uint32_t waker;		 // Blocked: the task that woke it, or that a softirq ran in; or REEL_NO_THREAD.
	uint32_t stack;		 // Blocked: REEL_STACK_ROOT if it has none.
	uint16_t cpu;		 // Runnable: that it last ran on. UINT16_MAX if not known.
	uint8_t state;		 // An enum reel_sched_state.
	uint8_t waker_kind;	 // An enum reel_waker_kind.
	uint8_t wait_kind;	 // An enum reel_wait_kind. Set by analysis/critical_path/waits.h, as is is_borrowed.
	char letter;		 // As the thread left its CPU; or 0.
	bool is_open : 1;	 // It lasts beyond what was read, or until the process was killed.
	bool is_birth : 1;	 // The thread did not exist yet, and the waker made it.
	bool is_borrowed : 1;	 // The stack is that of a like wait nearby.
	bool is_interrupted : 1; // A signal ended it, and its sender has been dropped as the waker.
	bool is_doubtful : 1;	 // A timer ended it, and only a stack could tell a sleep from a piece of a longer wait.
};

struct reel_timed_stack {
	uint64_t time, weight;
	uint32_t stack;
};

/** A perfreel:wait note, or any other stack of a thread that was off the CPU. */
struct reel_wait_sighting {
	uint64_t time;
	uint64_t address;			       // The system call's first argument: a futex, or a descriptor.
	const char *path, *device, *call, *owner_name; // Owned by the history; never NULL.
	uint32_t stack;
	uint32_t owner_pid, owner_tid;
	uint32_t device_number; // As the kernel's tracepoints have it; or 0.
	uint8_t kind, object;	// As in a note.
	bool is_note, is_frozen;
	bool is_private; // On a futex that no other process can wake.
};

struct reel_thread_history {
	uint32_t pid, tid;
	const char *name; // From scheduler events, for a thread that the recording does not describe; or NULL.
	uint64_t acted;	  // When it last woke a thread; or 0.
	uint64_t died;	  // Or 0.
	uint32_t killer;  // The thread whose fatal signal ended its last wait; or 0.
	struct reel_interval *last_wait; // Valid only while analysis/critical_path/kills.h does its work.
	bool is_recorded;
	bool is_prepared;			   // See reel_waits_prepare.
	REEL_VEC(struct reel_interval) intervals;  // In time order, as are the next two.
	REEL_VEC(struct reel_timed_stack) samples; // On a CPU.
	REEL_VEC(struct reel_wait_sighting) sightings;
};

struct reel_cpu_turn {
	uint64_t start, end;
	uint32_t thread; // Thread 0 is idle.
};

struct reel_cpu_turns {
	struct reel_cpu_turn *items; // Owned; a vector as in base/vec.h, in time order.
	size_t count, capacity;
};

/** Zero it, and set the first three members. */
struct reel_history {
	struct reel_recording *recording; // Borrowed, as are the next two. It has one input.
	struct reel_symbols *symbols;
	const struct reel_wait_rules *rules;

	REEL_VEC(struct reel_thread_history *) threads; // Owned.
	struct reel_table by_tid;			// To numbers of threads.
	REEL_VEC(struct reel_cpu_turns) cpus;
	REEL_VEC(struct reel_throttle_note) throttles; // In time order.
	REEL_VEC(struct reel_sched_loss) losses;
	struct reel_stacks stacks;
	struct reel_table own_stacks, stack_kinds; // Caches, by stack.
	struct reel_intern texts;
	struct reel_resolver *resolver; // Owned.
	size_t size;			// In intervals.
	uint64_t end;			// Of the recording.
	bool sees_all_switches;		// Otherwise only the recorded threads'.
	bool knows_kills;		// See analysis/critical_path/kills.h.
	bool failed;			// Memory ran out.
};

/** Finds or adds a thread; REEL_NO_THREAD for no id, and when memory runs out. `pid` may be REEL_NO_ID. */
uint32_t reel_history_thread(struct reel_history *history, uint32_t pid, uint32_t tid);
const char *reel_history_text(struct reel_history *history, const char *text, size_t length);
/** The stack of a sample. */
uint32_t reel_history_stack(struct reel_history *history, const struct reel_record *record);
/** The thread's name at a time; "" if it is not known. Equal names are usually one pointer. */
const char *reel_history_name(const struct reel_history *history, uint32_t thread, uint64_t time);
void reel_history_release(struct reel_history *history);

/** How many of a vector's items have a `member` below `time`. They are sorted by it. */
#define reel_count_before(vec, member, time)                                                                           \
	({                                                                                                             \
		size_t reel_low = 0;                                                                                   \
		for (size_t reel_high = (vec)->count; reel_low < reel_high;) {                                         \
			size_t reel_middle = reel_low + (reel_high - reel_low) / 2;                                    \
			if ((vec)->items[reel_middle].member < (time))                                                 \
				reel_low = reel_middle + 1;                                                            \
			else                                                                                           \
				reel_high = reel_middle;                                                               \
		}                                                                                                      \
		reel_low;                                                                                              \
	})

/** The last interval that starts before `time`, or NULL. */
static inline const struct reel_interval *reel_interval_before(const struct reel_thread_history *thread, uint64_t time)
{
	size_t count = reel_count_before(&thread->intervals, start, time);
	return count ? &thread->intervals.items[count - 1] : NULL;
}

/** The one before it, or NULL. */
static inline const struct reel_interval *reel_interval_previous(const struct reel_thread_history *thread,
								 const struct reel_interval *interval)
{
	return interval > thread->intervals.items ? interval - 1 : NULL;
}

static inline uint64_t reel_overlap_of(uint64_t start, uint64_t end, struct reel_range range)
{
	return reel_sub_saturating(REEL_MIN(end, range.end), REEL_MAX(start, range.start));
}
