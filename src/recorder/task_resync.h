/*
 * Task state after task records were lost. /proc is read again. From the loss until that reading, a task keeps its
 * name and maps only if /proc confirms them; the others are unknown, which is better than misnamed.
 */
#pragma once

#include "tasks/tasks.h"

struct reel_task_gap {
	struct reel_range loss; // Records may be missing here.
	uint64_t read_time;
	struct reel_tasks *truth; // Owned; what /proc said then.
	bool has_begun;		  // The stream has reached the start of the loss.
};

/** Zeroed, with the meta set. */
struct reel_task_resync {
	const struct reel_meta *meta; // Borrowed.
	REEL_VEC(struct reel_task_gap) queue;
};

/** Takes the records that describe /proc at `time`, after a loss within `loss`. */
struct reel_error *reel_task_resync_add(struct reel_task_resync *resync, struct reel_range loss, uint64_t time,
					struct reel_bytes description);
/** When reel_task_resync_settle is due; UINT64_MAX for never. */
uint64_t reel_task_resync_due(const struct reel_task_resync *resync);
/** Appends the records, stamped `time`, that correct `tasks`. These have followed the stream up to that time. */
struct reel_error *reel_task_resync_settle(struct reel_task_resync *resync, const struct reel_tasks *tasks,
					   uint64_t time, struct reel_buffer *out);
/** The same for a task record that was just applied: within a loss, what it says may be only half the story. */
void reel_task_resync_check(const struct reel_task_resync *resync, const struct reel_tasks *tasks,
			    const struct reel_record *record, struct reel_buffer *out);
void reel_task_resync_release(struct reel_task_resync *resync);
