/* What the parts of the daemon share. Only they include this. */
#pragma once

#include "control/control_server.h"
#include "daemon/config.h"
#include "daemon/notify.h"
#include "daemon/supervised.h"

enum reel_daemon_phase { REEL_DAEMON_STARTING, REEL_DAEMON_RUNNING, REEL_DAEMON_STOPPING };

/** A request that is answered once the recorders that it concerns have started or stopped. */
struct reel_pending_reply {
	struct reel_call *call; // Borrowed from the server.
	char *name;		// Owned; NULL for all recorders.
	bool wants_running;	// It fails unless the recorder is running by then.
};

struct reel_daemon {
	struct reel_config_source source;
	char *config_path;	   // Owned; absolute. The source borrows it.
	char *forced_base;	   // Owned; absolute, or NULL. The source borrows it.
	struct reel_config config; // Without its recorders, which have moved to the list below.
	enum reel_daemon_phase phase;
	uint64_t started;
	int lock, log; // Owned; the log may be -1.
	struct reel_poller poller;
	struct reel_notifier notifier;
	struct reel_supervision shared;		      // The daemon owns its base folder.
	REEL_VEC(struct reel_supervised *) recorders; // Owned.

	struct reel_server *server;	      // Owned.
	REEL_VEC(struct reel_relay *) relays; // Owned.
	REEL_VEC(struct reel_pending_reply) waiters;

	struct reel_buffer config_read, config_tried; // The file as it was last seen, and as it was last parsed.
	uint64_t next_config_check, reloads;
	struct reel_error *config_error; // Owned; why the file is not in force, or NULL.

	uint64_t disk_bytes, removed;
	uint64_t next_survey, folders_stamp;
	bool is_over_budget;
};

/* reload.c */

/** The first configuration. */
struct reel_error *reel_daemon_read_config(struct reel_daemon *daemon);
/** Makes the recorders those of `config`, and takes over their content. Unchanged ones are left alone. */
struct reel_error *reel_daemon_apply(struct reel_daemon *daemon, struct reel_config *config);
void reel_daemon_watch_config(struct reel_daemon *daemon, uint64_t now);
/** The recorder of that name in the configuration, or NULL. */
struct reel_supervised *reel_daemon_find(const struct reel_daemon *daemon, const char *name);

/* budget.c */

/** Surveys the disk if something has changed or it is time to. */
void reel_daemon_keep_budget(struct reel_daemon *daemon, uint64_t now);

/* requests.c */

reel_serve_fn reel_daemon_serve;
void reel_daemon_answer_waiters(struct reel_daemon *daemon);

/* relay.c */

/** Passes a request to one recorder, or to all for NULL, and gathers their answers for `call`, which may be NULL. */
struct reel_error *reel_relay_start(struct reel_daemon *daemon, struct reel_call *call,
				    const struct reel_message *request, const struct reel_supervised *only);
/** Gives up on recorders that have not answered by their deadline. UINT64_MAX gives up on all. */
void reel_relays_expire(struct reel_daemon *daemon, uint64_t now);
