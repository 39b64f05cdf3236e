/*
 * The processes that work in a recorder's folder. Each holds the folder's lock, leads a process group of its own,
 * writes to the folder's log, and is told to stop if the daemon dies. The caller must have only one thread.
 */
#pragma once

#include "daemon/config.h"

/** A recorder's own control socket, in its folder. */
#define REEL_RECORDER_SOCKET "socket"

/** A recorder's folder, BASE/session-NAME. */
struct reel_home {
	int folder, log, lock; // Owned; -1 while it is not open.
};

#define REEL_HOME_CLOSED ((struct reel_home){ -1, -1, -1 })
#define REEL_HOME_PREFIX "session-"

/** Makes what is missing. It refuses links, and a folder that is not ours. */
struct reel_error *reel_home_open(int base, const char *name, struct reel_home *home);
void reel_home_release(struct reel_home *home);
/** Whether some process has locked the file, and which: 0 if that is in another pid namespace. */
bool reel_lock_is_held(int fd, pid_t *holder);
/** Takes the lock. It lasts through exec, and no child inherits it. */
bool reel_lock_take(int fd);

/** Runs `record`. What an earlier run left at its output gets a timestamped name first. */
struct reel_error *reel_spawn_recorder(const struct reel_home *home, const struct reel_recorder_config *recorder,
				       const struct reel_observer *observer, pid_t *pid);
/** Saves the window in the recorder's spool, if there is one. */
struct reel_error *reel_spawn_recovery(const struct reel_home *home, const struct reel_recorder_config *recorder,
				       const struct reel_observer *observer, pid_t *pid);
/** Closes every descriptor but that one and the standard three. */
void reel_close_all_but(int kept);
/** Whether the child has ended. If so, what is left of its process group is told to end too. */
bool reel_spawned_reap(pid_t pid, int *wait_status);
