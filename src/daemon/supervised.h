/* One named recorder under the daemon: started, watched, restarted with back-off, and stopped. */
#pragma once

#include "daemon/child.h"
#include "daemon/inquiry.h"

enum reel_supervised_state {
	REEL_SUPERVISED_IDLE,	    // It has no process: it is stopped, or waits for its next start.
	REEL_SUPERVISED_RECOVERING, // A process saves the window that the last recorder left in its spool.
	REEL_SUPERVISED_STARTING,   // The recorder has not answered yet.
	REEL_SUPERVISED_RUNNING,
	REEL_SUPERVISED_STOPPING,
};

/** What all recorders share. All is borrowed. */
struct reel_supervision {
	int base;
	uint64_t stop_timeout;
	struct reel_poller *poller;
	const struct reel_observer *observer;
};

struct reel_supervised {
	const struct reel_supervision *shared; // Borrowed.
	struct reel_recorder_config config;
	struct reel_home home;
	enum reel_supervised_state state;
	bool is_wanted;	     // It should be running.
	bool is_retired;     // It has left the configuration, and is freed once it is idle.
	bool has_been_tried; // It has come up or failed since it was last asked to start.
	bool may_have_spool;
	pid_t pid;
	uint64_t started, log_offset; // Of that process.
	uint64_t next_start, backoff;
	uint64_t kill_time; // For a process that should end, ours or a dead daemon's; or 0.
	uint64_t next_ping, last_answer;
	uint64_t restarts;
	struct reel_inquiry ping;
	struct reel_buffer last_exit; // In words.
};

/** Takes over the content of `config`. NULL when memory runs out. */
struct reel_supervised *reel_supervised_new(const struct reel_supervision *shared, struct reel_recorder_config *config);
void reel_supervised_free(struct reel_supervised *recorder);
/** Does what is due. Times are on CLOCK_MONOTONIC. */
void reel_supervised_advance(struct reel_supervised *recorder, uint64_t now);
/** Without back-off. Nothing changes for one that is running. */
void reel_supervised_start(struct reel_supervised *recorder);
/** It finishes its files first, and stays stopped. */
void reel_supervised_stop(struct reel_supervised *recorder);
/** Whether it is on its way to being started for the first time, or to being stopped. */
bool reel_supervised_is_changing(const struct reel_supervised *recorder);
/** "starting", "recovering", "stopping", "waiting" for a restart, "stopped" or "running". */
const char *reel_supervised_state_name(const struct reel_supervised *recorder);
