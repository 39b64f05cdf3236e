/* Learns how processes ended that are not our children. A zeroed set is empty. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/vec.h"

#define REEL_MAX_WATCHED 256
#define REEL_STATUS_UNKNOWN (-1)

struct reel_watched_process {
	uint32_t pid;
	int pidfd;     // Owned. Readable once the process has ended; -1 before Linux 5.3.
	int stat;      // Owned; its /proc/PID/stat, which no later user of the pid can answer for.
	bool may_peek; // The kernel shows us its exit code there, rather than 0.
};

struct reel_watchlist {
	REEL_VEC(struct reel_watched_process) processes;
};

/** *added is NULL if it is on the list already, and otherwise lasts until the list changes. */
struct reel_error *reel_watchlist_add(struct reel_watchlist *list, uint32_t pid, struct reel_watched_process **added);
/**
 * Whether it has ended, and then how, as waitpid tells it. Before Linux 6.15 that can be read only until the parent
 * has reaped the process; afterwards it is REEL_STATUS_UNKNOWN.
 */
bool reel_watched_process_has_ended(const struct reel_watched_process *process, int *wait_status);
/** The last process takes its place. */
void reel_watchlist_remove(struct reel_watchlist *list, size_t index);
void reel_watchlist_release(struct reel_watchlist *list);
