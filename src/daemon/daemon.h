/*
 * The daemon runs each recorder of a configuration as a child process in a folder of its own, restarts those that die,
 * keeps their files within one disk budget, and passes control requests on to them. It has one thread and never waits
 * for a recorder: reel_daemon_step does what is due and returns. The caller handles the signals.
 */
#pragma once

#include "daemon/config.h"
#include "daemon/reload.h"

/** Reads the configuration, locks the base folder and opens the sockets. Borrows what is in `source`. */
struct reel_error *reel_daemon_new(const struct reel_config_source *source, struct reel_daemon **daemon);
/** Answers those who asked it to stop. */
void reel_daemon_free(struct reel_daemon *daemon);
REEL_DEFINE_AUTO(reel_daemon)

/** The log in the base folder, for a daemon without a terminal. The daemon owns it and keeps it small. */
struct reel_error *reel_daemon_open_log(struct reel_daemon *daemon, int *fd);
/** Does what is due, and then waits a moment for more, or until `wake_fd` is readable. False once it has stopped. */
bool reel_daemon_step(struct reel_daemon *daemon, int wake_fd);
/** Whether each recorder has come up or failed, or that has taken too long to wait for. */
bool reel_daemon_is_ready(const struct reel_daemon *daemon);
void reel_daemon_snapshot(struct reel_daemon *daemon);
