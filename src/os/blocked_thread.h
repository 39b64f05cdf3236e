/*
 * Looks at a thread that is off the CPU, through /proc and process_vm_readv. Nothing here stops, signals or traces it,
 * so it may wake at any moment: read first, and then ask whether it has run. Any of these calls can wait for a lock
 * that the target holds.
 */
#pragma once

#include "os/pseudo.h"

struct reel_blocked_thread {
	uint32_t pid, tid;
	char state;	    // As in /proc/PID/status.
	uint64_t switches;  // How often it has left a CPU.
	bool has_registers; // False without the permission to trace it, and for a kernel thread.
	int64_t syscall;    // -1 outside a call.
	uint64_t arguments[6];
	uint64_t sp, pc;
};

/** False unless the thread is blocked. `scratch` is for the files' text. */
bool reel_blocked_thread_read(uint32_t pid, uint32_t tid, struct reel_blocked_thread *thread,
			      struct reel_buffer *scratch);
/** Whether it is still in the same wait, so that all that was read since is of that wait. */
bool reel_blocked_thread_is_unmoved(const struct reel_blocked_thread *thread, struct reel_buffer *scratch);

struct reel_kernel_frame {
	const char *function; // In the buffer.
	uint64_t offset;
};

/** Fills at most `room` frames, innermost first and without the scheduler's own. Only root gets any. */
size_t reel_blocked_thread_kernel_stack(const struct reel_blocked_thread *thread, struct reel_kernel_frame *frames,
					size_t room, struct reel_buffer *text);

/** Copies a thread's memory up to the first page that cannot be read, and gives the number of bytes. May set errno. */
size_t reel_thread_memory_read(uint32_t tid, uint64_t address, void *out, size_t size);
