/* Changes which recorders a daemon runs. Signals and control requests both lead here. */
#pragma once

struct reel_daemon;

/** Reads the configuration again. If it is bad, the observer is told and the old one stays. */
void reel_daemon_reload(struct reel_daemon *daemon);
/** Tells every recorder to end. The daemon's steps go on until they have finished their files. */
void reel_daemon_stop(struct reel_daemon *daemon);
