/*
 * A read of another process's memory can hang in the kernel: behind its mmap lock, or on a page that userfaultfd or a
 * dead server never delivers. Only a fatal signal ends that. So the read runs on a thread of its own, which is left
 * behind if it takes too long.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define REEL_MAX_HUNG_READS 16

/** Zero it first. For one thread at a time. */
struct reel_timed_reads {
	struct reel_timed_read *hung[REEL_MAX_HUNG_READS];
	size_t hung_count;
};

/** False while an earlier read of the process hangs, or while too many do. */
bool reel_timed_reads_allow(struct reel_timed_reads *reads, uint32_t pid);
/** Like reel_thread_memory_read, but gives 0 after a second, or at once if the read is not allowed. */
size_t reel_timed_read(struct reel_timed_reads *reads, uint32_t pid, uint32_t tid, uint64_t address, void *out,
		       size_t size);
/** Does not wait for the reads that hang. */
void reel_timed_reads_release(struct reel_timed_reads *reads);
