/*
 * A recorder's control channels: its socket, which speaks the protocol of docs/daemon.md, and perf's --control. Both
 * are served on the recorder's thread and never block it. A request that waits for a file is answered when that file
 * is announced.
 */
#pragma once

#include "control/control_socket.h"
#include "triggers/triggers.h"

/** All is borrowed, and outlives the control. */
struct reel_control_options {
	struct reel_recorder *recorder;
	const struct reel_recorder_settings *settings;
	struct reel_triggers *triggers;
	const char *perf_control; // As --control takes it; or NULL.
	/** NULL, or appends the first line of the last snapshot's explanation. */
	void (*last_summary)(void *context, struct reel_buffer *out);
	void *summary_context;
};

struct reel_control;

struct reel_error *reel_control_new(const struct reel_control_options *options, struct reel_control **control);
/** Opens the socket, as reel_socket_listen does. */
struct reel_error *reel_control_listen(struct reel_control *control, const char *path, gid_t group);
/** Answers those who asked the recorder to stop, so call it once all files are complete. */
void reel_control_free(struct reel_control *control);
