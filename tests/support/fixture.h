/* Builds recordings in memory. Any failure ends the test. */
#pragma once

#include "format/sample.h"
#include "format/task_records.h"
#include "order/batch.h"
#include "support/check.h"

#define REEL_FIXTURE_SAMPLE_TYPE                                                                                       \
	(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |              \
	 PERF_SAMPLE_PERIOD)

/** `REEL_LOCAL(reel_fixture) fixture = reel_fixture_make(false);` */
struct reel_fixture {
	struct reel_meta *meta;	  // Owned. Event 0 is cpu-clock, with call chains.
	struct reel_buffer bytes; // The records, in the order added. Tests may append to it.
	struct reel_batch batch;
};

struct reel_fixture reel_fixture_make(bool swap);
void reel_fixture_release(struct reel_fixture *fixture);

/** Adds a software event with the usual fields and those in `more`. */
struct reel_event *reel_fixture_event(struct reel_fixture *fixture, const char *name, uint64_t more);

/* Each appends one record, on CPU 0. */
void reel_fixture_sample(struct reel_fixture *fixture, uint64_t time, uint32_t pid, uint32_t tid, uint64_t ip);
void reel_fixture_comm(struct reel_fixture *fixture, uint64_t time, uint32_t pid, uint32_t tid, const char *name);
void reel_fixture_exec(struct reel_fixture *fixture, uint64_t time, uint32_t pid, const char *name);
/** A new process if `pid` differs from `parent`; otherwise a new thread. */
void reel_fixture_fork(struct reel_fixture *fixture, uint64_t time, uint32_t parent, uint32_t pid, uint32_t tid);
void reel_fixture_exit(struct reel_fixture *fixture, uint64_t time, uint32_t pid, uint32_t tid);
void reel_fixture_mmap(struct reel_fixture *fixture, uint64_t time, uint32_t pid, uint64_t start, uint64_t length,
		       const char *path);

/** All records so far, sorted by time, with their offsets as positions. Valid until more are added. */
struct reel_batch *reel_fixture_batch(struct reel_fixture *fixture);
/** Writes the records as they lie, in pipe form or in file form. */
void reel_fixture_save(const struct reel_fixture *fixture, const char *path, bool as_pipe);
