/* What `explain` finds, as plain data. It refers to no recording: all strings and stacks are its own, and untrusted. */
#pragma once

#include "base/buffer.h"
#include "base/intern.h"
#include "format/record.h"

enum reel_cause_kind {
	REEL_CAUSE_RUNNING,
	REEL_CAUSE_CPU_WAIT,
	REEL_CAUSE_THROTTLED,
	REEL_CAUSE_TIMER,
	REEL_CAUSE_DISK,
	REEL_CAUSE_NETWORK,
	REEL_CAUSE_PAGE_FAULT,
	REEL_CAUSE_STOPPED,
	REEL_CAUSE_DEADLOCK,
	REEL_CAUSE_UNKNOWN,
	REEL_CAUSE_KINDS,
	REEL_STEP_BLOCKED = REEL_CAUSE_KINDS, // Only in a path: the step waits for deeper ones.
};

/** What the recording lacks, where a cause is unknown or incomplete. */
enum reel_gap {
	REEL_GAP_NONE,
	REEL_GAP_LOST,	     // Events were lost.
	REEL_GAP_UNRECORDED, // The thread's switches are not in the recording.
	REEL_GAP_NO_WAKER,   // The wait ended, and no event says who ended it.
	REEL_GAP_UNFINISHED, // The wait outlasts the recording, and has no known owner.
	REEL_GAP_NO_THREAD,  // The owner is a process, and which of its threads is not known.
	REEL_GAP_OWNER_GONE, // The owner has exited.
	REEL_GAP_IDLE_CPU,   // The thread was runnable for long while its CPU was idle.
	REEL_GAP_NO_HOLDER,  // It waited for a CPU whose other tasks are not in the recording.
	REEL_GAP_SOFTIRQ,    // A softirq ended the wait, and may have been a local sender's.
	REEL_GAP_NO_STACK,   // The thread is known, and its functions are not.
	REEL_GAP_NO_BLOCK_EVENTS,
	REEL_GAP_TOO_DEEP,
	REEL_GAPS,
};

struct reel_named_frame {
	const char *name;
	bool is_own; // The program's, and not the kernel's or a system library's.
};

/** Leaf first. */
struct reel_named_stack {
	const struct reel_named_frame *frames;
	size_t count;
};

/** A thread, and where it was. The ids are REEL_NO_ID and the name is "" where they are not known. */
struct reel_party {
	uint32_t pid, tid;
	const char *comm;
	struct reel_named_stack stack;
};

/** One thread's wait for the next thread of a chain. */
struct reel_link {
	struct reel_party waiter;
	const char *waits_for; // Such as "mutex", "file lock" or "pipe"; "" if not known.
	const char *object;    // A path or an address; or "".
	bool is_lock;
	bool is_relay; // The thread only passed work or a lock on, and is followed no further back.
};

/** A thread whose requests a device served during a wait for it. */
struct reel_device_user {
	struct reel_party party;
	uint64_t requests, bytes;
};

struct reel_cause {
	enum reel_cause_kind kind;
	enum reel_gap gap;
	uint64_t ns;
	struct reel_party party; // At the end of the chain. For cpu-wait, the thread that held the CPU.
	const char *object;	 // The cgroup, the device or the network peer; or "".
	const char *path;	 // The file that was waited for; or "".
	/** The waits that lead from the case's thread to this cause, where it was longest. */
	const struct reel_link *chain;
	size_t chain_length;
	size_t cycle_start;			     // Of a deadlock: the link whose thread the last link waits for.
	const struct reel_device_user *device_users; // The busiest first.
	size_t device_user_count;
	struct reel_range longest; // The longest stretch of this kind and thread.
	uint32_t device_number;	   // As the kernel's tracepoints have it; or 0.
	uint32_t rank;		   // Settles ties.
};

struct reel_path_step {
	uint64_t start, ns;
	uint32_t depth; // 0 for the case's own thread.
	enum reel_cause_kind kind;
	struct reel_party party;
	const char *waits_for; // As in a link.
	uint32_t cpu;	       // That a step of the kind cpu-wait was for; else REEL_NO_ID.
	uint32_t waker_tid;    // The task whose wake-up ends a blocked step; or REEL_NO_ID.
};

struct reel_case_field {
	const char *name, *text;
	bool is_number; // The text is a decimal number.
};

/** The usual instance of a span. */
struct reel_usual {
	uint64_t count; // Of spans with both ends; 0 if there is no comparison.
	uint64_t median;
	uint64_t ns[REEL_CAUSE_KINDS]; // The mean over a few instances near the median.
};

/**
 * The causes of a case that have the kind and the thread of the largest. `firm` holds nearly all of their time, and
 * `likely` a large part. Both have only the program's own frames.
 */
struct reel_main_cause {
	uint64_t ns;
	struct reel_named_stack firm, likely;
};

struct reel_explained_case {
	const char *file;
	const char *span; // Its name; "stall" or "wait" for one wait; "thread" or "command" for a stretch.
	struct reel_party party;
	uint64_t start, duration; // Of the part that the recording covers.
	uint64_t true_start;	  // Earlier than `start` if the span began before the recording.
	uint64_t wall_start;	  // Since 1970; or 0.
	const char *host;	  // Or "".
	bool open_start, open_end, is_deadlock;
	bool is_triggered; // A trigger or a request saved its recording.
	const struct reel_case_field *fields;
	size_t field_count;
	const char *summary;
	REEL_VEC(struct reel_cause) causes;    // Largest first; they add up to the duration.
	REEL_VEC(struct reel_path_step) steps; // By start, then depth.
	uint64_t omitted_steps;		       // The shortest, where a path has very many.
	struct reel_main_cause main;
	struct reel_usual usual;
	const struct reel_explained_case *example; // Of its group.
	uint32_t input, rank; // Which recording it is from, and its place among the cases as they were found.
};

struct reel_cause_group {
	const struct reel_explained_case *example; // The longest.
	uint64_t count, total, shortest;
	uint64_t first_wall, last_wall; // Or 0.
	REEL_VEC(const char *) files;
};

/** A zeroed explanation is empty. */
struct reel_explanation {
	REEL_VEC(struct reel_explained_case) cases; // Deadlocks first, then the longest.
	REEL_VEC(struct reel_cause_group) groups;   // By count, then by total.
	size_t file_count;
	struct reel_intern texts;
	struct reel_arena arena; // Of stacks, chains and fields.
	bool failed;		 // Memory ran out.
};

/** "running", "cpu-wait" and so on. */
const char *reel_cause_kind_name(enum reel_cause_kind kind);
/** A copy that lasts as long as the explanation. Equal texts are one pointer. NULL gives "". */
const char *reel_explanation_text(struct reel_explanation *explanation, const char *text);
/** Zeroed memory that lasts as long as the explanation. NULL, with `failed` set, when memory runs out. */
void *reel_explanation_array(struct reel_explanation *explanation, size_t count, size_t size);
/** The cause that the summary tells of: a deadlock, or else the largest. */
const struct reel_cause *reel_case_headline(const struct reel_explained_case *item);
void reel_explained_case_release(struct reel_explained_case *item);
void reel_explanation_release(struct reel_explanation *explanation);
