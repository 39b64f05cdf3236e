/*
 * What a recorder notes about waits while they last, because no event tells it: samples of the synthetic events
 * perfreel:wait (one blocked thread, with its stack as the call chain) and perfreel:throttle (a cgroup that ran into
 * its CPU quota). docs/format.md has the bytes.
 */
#pragma once

#include "format/sample.h"

#define REEL_WAIT_EVENT "perfreel:wait"
#define REEL_THROTTLE_EVENT "perfreel:throttle"
#define REEL_WAIT_ARGUMENTS 6
#define REEL_NO_SYSCALL (-1)

/** Why a thread waits. These numbers are stored; treat a higher one as unknown. */
enum reel_wait_kind {
	REEL_WAIT_UNKNOWN,
	REEL_WAIT_WORK,	 // In epoll_wait or accept, or on a condition variable or a semaphore.
	REEL_WAIT_SLEEP, // For time to pass.
	REEL_WAIT_PEER,	 // To read or write a pipe, a socket or a terminal.
	REEL_WAIT_CHILD, // For a process or a thread to end.
	REEL_WAIT_LOCK,
	REEL_WAIT_DISK, // Also any other wait that the kernel does not let a signal interrupt.
	REEL_WAIT_PAGE,
	REEL_WAIT_STOPPED, // By a signal or a debugger, or frozen with its cgroup.
	REEL_WAIT_KINDS,
};

/** What it waits on. These numbers are stored too. */
enum reel_wait_object {
	REEL_ON_UNKNOWN,
	REEL_ON_MUTEX,	   // The owner holds it: a mutex, or a read-write lock that is held for writing.
	REEL_ON_FILE_LOCK, // The owner holds it. `path` names the file.
	REEL_ON_TASK,	   // The owner is the child or the thread whose end is awaited.
	REEL_ON_PIPE,	   // The owner has the other end.
	REEL_ON_LOCAL,	   // A Unix or loopback socket. The owner has the other end.
	REEL_ON_REMOTE,	   // Any other socket. `path` is the peer's address, if it has one.
	REEL_ON_STORED,	   // A file or a block device: see `path` and `device`.
};

/** Strings are borrowed and untrusted. They are "" where nothing is known, and NULL is stored so. */
struct reel_wait_note {
	uint32_t pid, tid;
	uint32_t cpu;	// That it last ran on.
	uint64_t time;	// The thread was blocked at this time, in the wait that all else describes.
	uint64_t since; // When the wait began; 0 if that is not known, or was before the recording.
	char state;	// As in /proc: 'S', 'D', 'T' and so on.
	uint8_t kind;	// enum reel_wait_kind, by the recorder's rules.
	uint8_t object; // enum reel_wait_object.
	bool is_frozen;
	bool is_restated; // It repeats an earlier note, for a file that begins during the wait.
	int64_t syscall;  // REEL_NO_SYSCALL outside a call, as in a page fault, or if it could not be read.
	uint64_t arguments[REEL_WAIT_ARGUMENTS];
	uint32_t owner_pid, owner_tid; // REEL_NO_ID if not known. For a whole process, only the pid is known.
	uint32_t device_major, device_minor;
	const char *call, *path, *device, *owner_name;
};

/** Between `since` and `time`, a cgroup that holds the process was held back by its CPU quota. */
struct reel_throttle_note {
	uint32_t pid;
	uint64_t since, time;
	uint64_t throttled;	// Nanoseconds, summed over CPUs. The kernel counts a stretch when it ends.
	uint64_t periods;	// In which the quota ran out.
	uint64_t quota, period; // Nanoseconds.
	const char *cgroup;	// Borrowed and untrusted.
};

/** Appends both events. */
struct reel_error *reel_wait_notes_declare(struct reel_meta *meta);
bool reel_event_is_wait_note(const struct reel_event *event);
bool reel_event_is_throttle_note(const struct reel_event *event);
/**
 * Whether each of the event's samples was taken while its thread was off the CPU, so that its call chain is the stack
 * of the wait that is under way at its time: wait notes, and samples of context-switches.
 */
bool reel_event_has_wait_stacks(const struct reel_event *event);

/** Both append a whole SAMPLE record, and give false if it is too large or memory ran out. */
bool reel_wait_note_encode(const struct reel_event *event, const struct reel_wait_note *note, struct reel_words chain,
			   struct reel_buffer *out);
bool reel_throttle_note_encode(const struct reel_event *event, const struct reel_throttle_note *note,
			       struct reel_buffer *out);
/** Both give false for any other record, and for a damaged payload. The strings point into the record. */
bool reel_wait_note_decode(const struct reel_record *record, struct reel_wait_note *note);
bool reel_throttle_note_decode(const struct reel_record *record, struct reel_throttle_note *note);

/** "work", "sleep", "peer", "child", "lock", "disk", "page", "stopped", or else "unknown". */
const char *reel_wait_kind_name(unsigned kind);
/** Whether a wait of this kind holds up work, rather than waiting for some. */
static inline bool reel_wait_kind_is_stall(unsigned kind)
{
	return kind >= REEL_WAIT_LOCK && kind <= REEL_WAIT_STOPPED;
}

/** Appends either kind of note as one escaped line, without a newline. Other records give nothing. */
void reel_wait_notes_print(const struct reel_record *record, struct reel_buffer *out);
