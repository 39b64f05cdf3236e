/*
 * A session: events that are open in the kernel. Each event of the plan (a spec) is opened once for each CPU, and for
 * each thread unless it watches all tasks. Such a descriptor is a stream, and the streams of a CPU write to its two
 * rings, one for samples and one for task records. Draining a ring replaces the kernel's ids by one stable id for each
 * event, and drops the samples of tasks outside the target.
 *
 * The order of use is: open, reel_capture_describe_*, start, then drain the rings and call reel_capture_poll about once
 * a second; at the end stop, drain once more, and free. One thread makes these calls, except where a call says
 * otherwise.
 */
#pragma once

#include "capture/options.h"
#include "capture/ring.h"

struct reel_capture;

/** Tasks are tracked from here on. Whatever had to be given up is told to the observer. */
struct reel_error *reel_capture_open(const struct reel_capture_options *options, struct reel_capture **capture);
/** A command that is still held never runs. One that was started is left alone. */
void reel_capture_free(struct reel_capture *capture);
REEL_DEFINE_AUTO(reel_capture)

/**
 * The events in the order asked for, each with one id (one per stream, if its samples carry counters), and every
 * feature that describes them and the machine, but for CMDLINE. Task records carry event 0's id. It never changes.
 */
const struct reel_meta *reel_capture_meta(const struct reel_capture *capture);
/**
 * NULL unless some events are to be unwound while recording. Then their samples leave the rings in the form that this
 * meta gives, with registers and a stack copy. It has the same events and ids as the other.
 */
const struct reel_meta *reel_capture_ring_meta(const struct reel_capture *capture);
/** Whether some event has the term /overwrite/. The rings are ordinary all the same. */
bool reel_capture_wants_overwrite(const struct reel_capture *capture);
/** Whether the target is all tasks, rather than some processes or threads. */
bool reel_capture_is_cpu_wide(const struct reel_capture *capture);

/** The list never changes. Task rings come first. */
size_t reel_capture_ring_count(const struct reel_capture *capture);
struct reel_ring *reel_capture_ring(const struct reel_capture *capture, size_t index);
/** The time on the records' clock. Any thread may ask. */
uint64_t reel_capture_now(const struct reel_capture *capture);

/** Enables the events, unless they start disabled, and lets the command run. Fails if that cannot be executed. */
struct reel_error *reel_capture_start(struct reel_capture *capture);
/** Turns one event, or all for NULL, on or off. Task tracking stays on. */
struct reel_error *reel_capture_enable(struct reel_capture *capture, const char *name, bool on);
/** Turns everything off. The next drain of each ring gives its last records and losses. */
void reel_capture_stop(struct reel_capture *capture);
/** Reopens the events of CPUs that came back. *gap is set if one did: task records may be missing, as after a loss. */
struct reel_error *reel_capture_poll(struct reel_capture *capture, bool *gap);

/* The target */

/** The command's pid, until it has been reaped; else 0. */
int reel_capture_command_pid(const struct reel_capture *capture);
/** Becomes readable when the command has exited. -1 without a command, or on a kernel before 5.3. */
int reel_capture_command_fd(const struct reel_capture *capture);
/** Reaps the command if it has exited, or waits for that. *status is its exit status, or 128 plus its signal. */
bool reel_capture_reap(struct reel_capture *capture, bool wait, int *status);
/** Whether the target is pids or tids. A command then only sets how long to record. */
bool reel_capture_is_attached(const struct reel_capture *capture);
/** Whether those pids or tids, and all that they started, have exited. The check is cheap. */
bool reel_capture_is_deserted(struct reel_capture *capture);
/** Whether the attached tasks are gone, or the command has exited. */
bool reel_capture_finished(struct reel_capture *capture);
/** Whether a thread was part of the target at a time in the last few seconds. Any thread may ask. */
bool reel_capture_owns(struct reel_capture *capture, uint32_t tid, uint64_t time);

/* The present state as ordinary records, appended with event 0's trailer and stamped `time`. Any thread may ask. */

/** The kernel's map, its modules and BPF programs. Nothing if no event sees the kernel. */
struct reel_error *reel_capture_describe_kernel(struct reel_capture *capture, uint64_t time, struct reel_buffer *out);
/** For each process of the target: FORK and COMM of the leader, its MMAP2s, then FORK and COMM of each other thread. */
struct reel_error *reel_capture_describe_tasks(struct reel_capture *capture, uint64_t time, struct reel_buffer *out);

/* Samples with stack copies, ahead of their draining. Any thread may make these calls. */

struct reel_new_sample {
	uint32_t pid, tid;
	uint64_t time;
};

/** A zeroed one is ready. The caller releases both vectors. */
struct reel_new_samples {
	REEL_VEC(struct reel_new_sample) list;
	REEL_VEC(uint64_t) seen; // For each ring, the position up to which it was looked at.
};

/** Replaces the list by the samples that have come since the last call, and still wait in their rings. */
void reel_capture_peek(struct reel_capture *capture, struct reel_new_samples *samples);
/** Has the kernel send SIGIO to that thread of ours after each such sample; with 0, to none. */
void reel_capture_signal_samples(struct reel_capture *capture, int tid);
