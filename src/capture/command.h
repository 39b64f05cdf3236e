/* A command that is forked, held until its events are open, and then run. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/** The name of its process until it is let go. */
#define REEL_HELD_NAME "perfreel-exec"

struct reel_child {
	char *name; // Owned.
	int pid;
	int gate;    // Owned; -1 once it has been let go.
	int exit_fd; // Owned, or -1.
	bool reaped;
	int status;
};

struct reel_error *reel_child_hold(char *const *command, struct reel_child **child);
/** Returns once the command has been executed, or has failed to be. */
struct reel_error *reel_child_run(struct reel_child *child);
/** Sets `reaped` and `status` if the child has exited, or waits for that. */
bool reel_child_reap(struct reel_child *child, bool wait);
/** Ends a child that is still held. */
void reel_child_free(struct reel_child *child);
REEL_DEFINE_AUTO(reel_child)
