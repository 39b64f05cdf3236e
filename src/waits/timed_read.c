#include "waits/timed_read.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "os/blocked_thread.h"
#include "os/parallel.h"

enum { PATIENCE_SECONDS = 1 };

/** The reading thread and its caller each hold it, and the last to let go frees it. */
struct reel_timed_read {
	atomic_int holders;
	uint32_t pid, tid;
	uint64_t address;
	size_t size; // Wanted, and then read.
	uint8_t bytes[];
};

static void let_go(struct reel_timed_read *job)
{
	if (atomic_fetch_sub(&job->holders, 1) == 1)
		free(job);
}

static void *run(void *argument)
{
	struct reel_timed_read *job = argument;
	job->size = reel_thread_memory_read(job->tid, job->address, job->bytes, job->size);
	let_go(job);
	return NULL;
}

bool reel_timed_reads_allow(struct reel_timed_reads *reads, uint32_t pid)
{
	bool hangs = false;
	for (size_t i = reads->hung_count; i-- > 0;) {
		struct reel_timed_read *job = reads->hung[i];
		if (atomic_load(&job->holders) > 1) {
			hangs |= job->pid == pid;
			continue;
		}
		reads->hung[i] = reads->hung[--reads->hung_count];
		let_go(job);
	}
	return !hangs && reads->hung_count < REEL_MAX_HUNG_READS;
}

size_t reel_timed_read(struct reel_timed_reads *reads, uint32_t pid, uint32_t tid, uint64_t address, void *out,
		       size_t size)
{
	struct reel_timed_read *job = reel_timed_reads_allow(reads, pid) ? malloc(sizeof *job + size) : NULL;
	if (!job)
		return 0;
	*job = (struct reel_timed_read){ .holders = 2, .pid = pid, .tid = tid, .address = address, .size = size };
	pthread_t thread;
	REEL_AUTO(reel_error) error = reel_thread_start(&thread, run, job);
	if (error) {
		free(job);
		return 0;
	}
	struct timespec limit;
	clock_gettime(CLOCK_REALTIME, &limit);
	limit.tv_sec += PATIENCE_SECONDS;
	if (pthread_timedjoin_np(thread, NULL, &limit) != 0) {
		pthread_detach(thread);
		reads->hung[reads->hung_count++] = job;
		return 0;
	}
	size = job->size;
	memcpy(out, job->bytes, size);
	let_go(job);
	return size;
}

void reel_timed_reads_release(struct reel_timed_reads *reads)
{
	while (reads->hung_count)
		let_go(reads->hung[--reads->hung_count]);
}
