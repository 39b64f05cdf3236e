#include "daemon/daemon.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"
#include "daemon/log.h"
#include "daemon/state.h"
#include "os/path.h"

enum { QUIET_TICK_MS = 250, BUSY_TICK_MS = 20, BASE_MODE = 0711 };

#define MAX_START_TIME REEL_SECONDS(20)

/* Opening */

static struct reel_error *lock_base(struct reel_daemon *daemon)
{
	const char *base = daemon->config.base;
	// Others may pass through it to the socket, which has permissions of its own.
	REEL_TRY(reel_path_open_folder(AT_FDCWD, base, BASE_MODE, &daemon->shared.base));
	REEL_TRY(reel_path_check_folder(daemon->shared.base, base));
	struct reel_error *error = reel_path_open_own(daemon->shared.base, "lock", O_RDWR | O_CREAT, &daemon->lock);
	if (error)
		return reel_error_context(error, "in %s", base);
	pid_t holder = 0;
	if (!reel_lock_take(daemon->lock)) {
		reel_lock_is_held(daemon->lock, &holder);
		return reel_error_new(REEL_ERR_SYSTEM, "a daemon is already running in %s, with pid %d", base, holder);
	}
	// The pid is only for people to read, so a full disk must not keep the daemon from starting.
	if (!ftruncate(daemon->lock, 0))
		dprintf(daemon->lock, "%d\n", getpid());
	return NULL;
}

static struct reel_error *open_sockets(struct reel_daemon *daemon)
{
	REEL_LOCAL(reel_buffer) path = { 0 };
	reel_buffer_printf(&path, "%s/" REEL_DAEMON_SOCKET, daemon->config.base);
	REEL_TRY(reel_server_listen(daemon->server, reel_buffer_string(&path)));
	REEL_AUTO(reel_error) unlisted = reel_server_listen(daemon->server, NULL);
	if (unlisted)
		reel_note(daemon->source.observer, "'perfreel ctl' will need --socket %s: %s",
			  reel_buffer_string(&path), unlisted->message);
	return NULL;
}

struct reel_error *reel_daemon_new(const struct reel_config_source *source, struct reel_daemon **daemon)
{
	REEL_AUTO(reel_daemon) made = malloc(sizeof *made);
	REEL_TRY_ALLOC(made);
	*made = (struct reel_daemon){
		.source = *source,
		.started = reel_clock_now(CLOCK_MONOTONIC),
		.lock = -1,
		.log = -1,
		.poller.fd = -1,
		.shared = { .base = -1, .poller = &made->poller, .observer = source->observer },
	};
	// The caller may leave its working folder.
	REEL_TRY_ALLOC(made->source.path = made->config_path = reel_path_absolute(source->path));
	if (source->base)
		REEL_TRY_ALLOC(made->source.base = made->forced_base = reel_path_absolute(source->base));
	reel_notifier_init(&made->notifier);
	REEL_TRY(reel_daemon_read_config(made));
	REEL_TRY(lock_base(made));
	REEL_TRY(reel_poller_open(&made->poller));
	REEL_TRY(reel_server_new(&made->poller, made->config.group, reel_daemon_serve, made, &made->server));
	REEL_TRY(open_sockets(made));
	REEL_TRY(reel_daemon_apply(made, &made->config));
	*daemon = REEL_TAKE(made);
	return NULL;
}

struct reel_error *reel_daemon_open_log(struct reel_daemon *daemon, int *fd)
{
	REEL_TRY(reel_log_open(daemon->shared.base, &daemon->log));
	*fd = daemon->log;
	return NULL;
}

void reel_daemon_free(struct reel_daemon *daemon)
{
	if (!daemon)
		return;
	reel_relays_expire(daemon, UINT64_MAX);
	// The lock goes before the answer to `stop`, so that whoever asked can start the next daemon at once.
	reel_server_stop_listening(daemon->server);
	reel_auto_close(&daemon->lock);
	reel_server_free(daemon->server);
	REEL_EACH(recorder, &daemon->recorders)
		reel_supervised_free(*recorder);
	REEL_EACH(waiter, &daemon->waiters)
		free(waiter->name);
	reel_vec_release(&daemon->recorders);
	reel_vec_release(&daemon->waiters);
	reel_vec_release(&daemon->relays);
	reel_poller_release(&daemon->poller);
	reel_auto_close(&daemon->log);
	reel_auto_close(&daemon->shared.base);
	reel_config_release(&daemon->config);
	reel_buffer_release(&daemon->config_read);
	reel_buffer_release(&daemon->config_tried);
	reel_error_free(daemon->config_error);
	free(daemon->config_path);
	free(daemon->forced_base);
	free(daemon);
}

/* Running */

/** Whether an earlier recorder of its name is still finishing. Retired ones come first in the list. */
static bool has_predecessor(const struct reel_daemon *daemon, size_t count, const struct reel_supervised *recorder)
{
	for (size_t i = 0; i < count; i++)
		if (!strcmp(daemon->recorders.items[i]->config.name, recorder->config.name))
			return true;
	return false;
}

/** Gives whether some recorder is starting or stopping. */
static bool advance_recorders(struct reel_daemon *daemon, uint64_t now)
{
	bool is_busy = false;
	size_t kept = 0;
	REEL_EACH(place, &daemon->recorders) {
		struct reel_supervised *recorder = *place;
		if (!has_predecessor(daemon, kept, recorder))
			reel_supervised_advance(recorder, now);
		is_busy |= reel_supervised_is_changing(recorder) || recorder->state == REEL_SUPERVISED_STARTING;
		if (recorder->is_retired && recorder->state == REEL_SUPERVISED_IDLE)
			reel_supervised_free(recorder);
		else
			daemon->recorders.items[kept++] = recorder;
	}
	daemon->recorders.count = kept;
	return is_busy;
}

static void become_ready(struct reel_daemon *daemon, uint64_t now)
{
	REEL_EACH(recorder, &daemon->recorders)
		if (reel_supervised_is_changing(*recorder) && now - daemon->started < MAX_START_TIME)
			return;
	daemon->phase = REEL_DAEMON_RUNNING;
	reel_notify(&daemon->notifier, "READY=1");
	reel_note(daemon->source.observer, "the daemon is ready in %s, pid %d", daemon->config.base, getpid());
}

/** Makes the base folder, its lock and its socket again if they were removed. A failure is tried again at the next
 * step. */
static void remake_base(struct reel_daemon *daemon)
{
	struct stat status;
	if (fstat(daemon->lock, &status) || status.st_nlink)
		return;
	REEL_AUTO_CLOSE int base = reel_take_fd(&daemon->shared.base);
	REEL_AUTO_CLOSE int lock = reel_take_fd(&daemon->lock);
	REEL_AUTO(reel_error) error = lock_base(daemon);
	if (error) {
		reel_auto_close(&daemon->shared.base);
		reel_auto_close(&daemon->lock);
		daemon->shared.base = reel_take_fd(&base);
		daemon->lock = reel_take_fd(&lock);
		return;
	}
	reel_server_stop_listening(daemon->server);
	error = open_sockets(daemon);
	reel_note(daemon->source.observer, "%s was removed or emptied, and has been made again%s%s",
		  daemon->config.base, error ? ", but " : "", error ? error->message : "");
}

bool reel_daemon_step(struct reel_daemon *daemon, int wake_fd)
{
	uint64_t now = reel_clock_now(CLOCK_MONOTONIC);
	remake_base(daemon);
	reel_daemon_watch_config(daemon, now);
	bool is_busy = advance_recorders(daemon, now);
	reel_daemon_keep_budget(daemon, now);
	reel_daemon_answer_waiters(daemon);
	reel_relays_expire(daemon, now);
	reel_server_tick(daemon->server);
	reel_notifier_tick(&daemon->notifier, now);
	if (daemon->log >= 0)
		reel_log_bound(daemon->shared.base, daemon->log);
	if (daemon->phase == REEL_DAEMON_STARTING) {
		become_ready(daemon, now);
		is_busy = true;
	}
	bool has_stopped = daemon->phase == REEL_DAEMON_STOPPING && !daemon->recorders.count;

	struct pollfd sources[] = { { .fd = daemon->poller.fd, .events = POLLIN },
				    { .fd = wake_fd, .events = POLLIN } };
	uint64_t wait_ms = is_busy ? BUSY_TICK_MS : QUIET_TICK_MS;
	if (daemon->notifier.watchdog_interval)
		wait_ms = REEL_MIN(wait_ms, daemon->notifier.watchdog_interval / REEL_MS(1) + 1);
	poll(sources, REEL_COUNT(sources), has_stopped ? 0 : (int)wait_ms);
	reel_poller_dispatch(&daemon->poller);
	return !has_stopped;
}

bool reel_daemon_is_ready(const struct reel_daemon *daemon)
{
	return daemon->phase != REEL_DAEMON_STARTING;
}

void reel_daemon_snapshot(struct reel_daemon *daemon)
{
	reel_error_free(reel_relay_start(daemon, NULL, &(struct reel_message){ .word = "snapshot" }, NULL));
}
