/*
 * The tasks that part of a recording describes, and whether its other task records leave them alone. If they do, the
 * samples of those tasks get the same names from that part's timeline as from the whole one.
 */
#pragma once

#include "base/intern.h"
#include "format/sample.h"
#include "format/task_records.h"
#include "tasks/tasks.h"

/** The kernel's highest pid_max. */
#define REEL_TASK_ID_LIMIT (UINT32_C(1) << 22)

struct reel_steady_tasks {
	uint64_t *ids; // Owned; a bit for each pid and tid below the limit.
	struct reel_intern paths;
	REEL_VEC(struct reel_file_identity) files; // By the number of the path.
	bool has_only_code_addresses;		   // No sample has a user call chain, which can lead anywhere.
};

/** Call this first, on a zeroed one. */
struct reel_error *reel_steady_tasks_start(struct reel_steady_tasks *steady, const struct reel_meta *meta);
/** Adds the tasks and files that a record mentions. */
struct reel_error *reel_steady_tasks_add(struct reel_steady_tasks *steady, const struct reel_record *record);
/** For a task record that was not added. `timeline` was made of those that were. */
bool reel_steady_tasks_survive(const struct reel_steady_tasks *steady, const struct reel_tasks *timeline,
			       const struct reel_record *record);
void reel_steady_tasks_release(struct reel_steady_tasks *steady);

REEL_INLINE bool reel_steady_id(const uint64_t *ids, uint32_t id)
{
	return id < REEL_TASK_ID_LIMIT && ids[id / 64] >> id % 64 & 1;
}

REEL_INLINE bool reel_steady_sample(const uint64_t *ids, const struct reel_record *sample)
{
	return reel_steady_id(ids, reel_sample_pid(sample)) && reel_steady_id(ids, reel_sample_tid(sample));
}
