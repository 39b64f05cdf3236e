/* Polls the cgroups that hold the recorded processes and have a CPU quota. One thread at a time. */
#pragma once

#include "base/table.h"
#include "format/wait_notes.h"
#include "os/cgroups.h"

/** Set `event` and `mount`, and zero the rest. */
struct reel_throttle_watch {
	const struct reel_event *event; // Borrowed.
	struct reel_cgroup_mount mount;
	struct reel_table groups, members; // Owned; by the hash of the path, and by pid.
	uint64_t sweep_at;
	bool is_urgent; // The last poll met a quota, or a process so new that it may still be moved.
	struct reel_buffer text;
};

/**
 * Appends a note for each of these processes whose cgroup was throttled since the last call. A process must be named
 * once before its throttling can be seen. False when memory runs out.
 */
bool reel_throttle_watch_poll(struct reel_throttle_watch *watch, uint64_t now, const uint32_t *pids, size_t count,
			      struct reel_buffer *notes);
void reel_throttle_watch_release(struct reel_throttle_watch *watch);
