#include "daemon/supervised.h"

#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/units.h"
#include "daemon/log.h"
#include "format/facts.h"

#define FIRST_BACKOFF REEL_MS(250)
#define MAX_BACKOFF REEL_SECONDS(60)
#define STABLE_RUN REEL_SECONDS(30) // A recorder that lasted this long starts again from the first back-off.
#define PING_INTERVAL REEL_SECONDS(10)
#define MAX_SILENCE REEL_SECONDS(120)

struct reel_supervised *reel_supervised_new(const struct reel_supervision *shared, struct reel_recorder_config *config)
{
	struct reel_supervised *recorder = malloc(sizeof *recorder);
	if (!recorder)
		return NULL;
	*recorder = (struct reel_supervised){
		.shared = shared, .config = *config, .home = REEL_HOME_CLOSED, .is_wanted = true, .may_have_spool = true
	};
	*config = (struct reel_recorder_config){ 0 };
	return recorder;
}

void reel_supervised_free(struct reel_supervised *recorder)
{
	if (!recorder)
		return;
	reel_inquiry_cancel(&recorder->ping);
	reel_home_release(&recorder->home);
	reel_recorder_config_release(&recorder->config);
	reel_buffer_release(&recorder->last_exit);
	free(recorder);
}

/* Ends */

/** last_exit says why. */
static void back_off(struct reel_supervised *recorder, uint64_t now)
{
	const char *name = recorder->config.name, *why = reel_buffer_string(&recorder->last_exit);
	recorder->has_been_tried = true;
	if (!recorder->is_wanted) {
		reel_note(recorder->shared->observer, "%s: %s", name, why);
		return;
	}
	recorder->backoff = recorder->backoff ? REEL_MIN(2 * recorder->backoff, MAX_BACKOFF) : FIRST_BACKOFF;
	recorder->next_start = now + recorder->backoff;
	reel_note(recorder->shared->observer, "%s: %s; starting it again in %s", name, why,
		  reel_format_duration(recorder->backoff).text);
}

static void describe_exit(struct reel_supervised *recorder, int wait_status)
{
	struct reel_buffer *text = &recorder->last_exit;
	text->size = 0;
	if (WIFSIGNALED(wait_status)) {
		struct reel_fact signal = { .unit = REEL_UNIT_SIGNAL, .value = WTERMSIG(wait_status) };
		reel_buffer_printf(text, "killed by %s", reel_fact_value(&signal).text);
		return;
	}
	reel_buffer_printf(text, "exited with status %d", WEXITSTATUS(wait_status));
	REEL_LOCAL(reel_buffer) message = { 0 };
	if (wait_status)
		reel_log_last_message(recorder->home.log, recorder->log_offset, &message);
	if (message.size)
		reel_buffer_printf(text, ": %s", reel_buffer_string(&message));
}

static void on_recorder_exit(struct reel_supervised *recorder, int wait_status, uint64_t now)
{
	describe_exit(recorder, wait_status);
	recorder->may_have_spool = true;
	if (recorder->state == REEL_SUPERVISED_STOPPING) {
		reel_note(recorder->shared->observer, "%s: stopped", recorder->config.name);
		return;
	}
	enum reel_restart policy = recorder->config.restart;
	recorder->is_wanted = policy == REEL_RESTART_ALWAYS || (policy == REEL_RESTART_ON_FAILURE && wait_status);
	recorder->restarts += recorder->is_wanted;
	if (now - recorder->started >= STABLE_RUN)
		recorder->backoff = 0;
	back_off(recorder, now);
}

static void on_recovery_exit(const struct reel_supervised *recorder)
{
	REEL_LOCAL(reel_buffer) message = { 0 };
	reel_log_last_message(recorder->home.log, recorder->log_offset, &message);
	if (message.size)
		reel_note(recorder->shared->observer, "%s: %s", recorder->config.name, reel_buffer_string(&message));
}

static void reap(struct reel_supervised *recorder, uint64_t now)
{
	int wait_status;
	if (!recorder->pid || !reel_spawned_reap(recorder->pid, &wait_status))
		return;
	reel_inquiry_cancel(&recorder->ping);
	if (recorder->state == REEL_SUPERVISED_RECOVERING)
		on_recovery_exit(recorder);
	else
		on_recorder_exit(recorder, wait_status, now);
	recorder->state = REEL_SUPERVISED_IDLE;
	recorder->pid = 0;
	recorder->kill_time = 0;
}

/** Gives a process the stop timeout, counted from the first call. */
static void kill_when_overdue(struct reel_supervised *recorder, pid_t pid, uint64_t now)
{
	if (!recorder->kill_time)
		recorder->kill_time = reel_add_saturating(now, recorder->shared->stop_timeout);
	if (now < recorder->kill_time || pid <= 0)
		return;
	reel_note(recorder->shared->observer, "%s: process %d has not ended in %s, so it is killed",
		  recorder->config.name, pid, reel_format_duration(recorder->shared->stop_timeout).text);
	kill(pid, SIGKILL);
	recorder->kill_time = UINT64_MAX;
}

/* Starts */

static bool needs_recovery(const struct reel_supervised *recorder)
{
	return recorder->may_have_spool && recorder->config.plan.spool;
}

static struct reel_error *launch(struct reel_supervised *recorder, uint64_t now)
{
	const struct reel_supervision *shared = recorder->shared;
	// Anew each time, in case somebody has removed the folder.
	REEL_TRY(reel_home_open(shared->base, recorder->config.name, &recorder->home));
	pid_t holder;
	if (reel_lock_is_held(recorder->home.lock, &holder)) {
		// The recorder of a daemon that died is still finishing its files.
		kill_when_overdue(recorder, holder, now);
		return NULL;
	}
	recorder->kill_time = 0;
	recorder->log_offset = reel_log_size(recorder->home.log);
	recorder->started = recorder->last_answer = now;
	if (needs_recovery(recorder)) {
		REEL_TRY(reel_spawn_recovery(&recorder->home, &recorder->config, shared->observer, &recorder->pid));
		recorder->state = REEL_SUPERVISED_RECOVERING;
		recorder->may_have_spool = false;
		return NULL;
	}
	REEL_TRY(reel_spawn_recorder(&recorder->home, &recorder->config, shared->observer, &recorder->pid));
	recorder->state = REEL_SUPERVISED_STARTING;
	recorder->next_ping = now;
	return NULL;
}

static void launch_when_due(struct reel_supervised *recorder, uint64_t now)
{
	// A dead recorder's window is saved at once, whatever the back-off, and even if it is not to start again.
	bool has_just_ended = needs_recovery(recorder) && recorder->home.folder >= 0;
	if (!has_just_ended && (!recorder->is_wanted || now < recorder->next_start))
		return;
	REEL_AUTO(reel_error) error = launch(recorder, now);
	if (!error)
		return;
	reel_home_release(&recorder->home);
	recorder->last_exit.size = 0;
	reel_buffer_text(&recorder->last_exit, error->message);
	back_off(recorder, now);
}

/* While it runs */

static void on_pong(struct reel_inquiry *ping, const struct reel_reply *reply, const struct reel_error *error)
{
	(void)reply;
	struct reel_supervised *recorder = REEL_CONTAINER(ping, struct reel_supervised, ping);
	if (error)
		return;
	recorder->last_answer = reel_clock_now(CLOCK_MONOTONIC);
	recorder->next_ping = recorder->last_answer + PING_INTERVAL;
	if (recorder->state != REEL_SUPERVISED_STARTING)
		return;
	recorder->state = REEL_SUPERVISED_RUNNING;
	recorder->has_been_tried = true;
	reel_note(recorder->shared->observer, "%s: recording, pid %d", recorder->config.name, recorder->pid);
}

/** Restarts a recorder whose folder was removed, with its socket and log. It remakes the folder for its last files. */
static bool restart_if_removed(struct reel_supervised *recorder)
{
	struct stat status;
	if (fstat(recorder->home.lock, &status) || status.st_nlink)
		return false;
	reel_note(recorder->shared->observer, "%s: its folder was removed or emptied, so it is restarted",
		  recorder->config.name);
	reel_supervised_stop(recorder);
	reel_supervised_start(recorder);
	return true;
}

static void check_health(struct reel_supervised *recorder, uint64_t now)
{
	if (restart_if_removed(recorder))
		return;
	// A silent one gets the stop timeout on top, so that a daemon that was itself frozen does not blame it.
	if (reel_sub_saturating(now, recorder->last_answer) <= MAX_SILENCE) {
		recorder->kill_time = 0;
	} else {
		if (!recorder->kill_time)
			reel_note(recorder->shared->observer, "%s: no answer for %s", recorder->config.name,
				  reel_format_duration(MAX_SILENCE).text);
		kill_when_overdue(recorder, recorder->pid, now);
	}

	reel_inquiry_expire(&recorder->ping, now);
	if (recorder->ping.poller || now < recorder->next_ping)
		return;
	REEL_LOCAL(reel_buffer) request = { 0 };
	reel_message_begin(&request, "ping");
	reel_message_end(&request);
	recorder->ping.deadline = now + PING_INTERVAL;
	reel_error_free(reel_inquiry_start(&recorder->ping, recorder->shared->poller, recorder->home.folder,
					   REEL_RECORDER_SOCKET, &request, on_pong));
}

void reel_supervised_advance(struct reel_supervised *recorder, uint64_t now)
{
	reap(recorder, now);
	switch (recorder->state) {
	case REEL_SUPERVISED_IDLE:
		launch_when_due(recorder, now);
		break;
	case REEL_SUPERVISED_STARTING:
	case REEL_SUPERVISED_RUNNING:
		check_health(recorder, now);
		break;
	case REEL_SUPERVISED_RECOVERING:
		if (recorder->is_retired)
			kill_when_overdue(recorder, recorder->pid, now);
		break;
	case REEL_SUPERVISED_STOPPING:
		kill_when_overdue(recorder, recorder->pid, now);
		break;
	}
	if (recorder->home.log >= 0)
		reel_log_bound(recorder->home.folder, recorder->home.log);
}

void reel_supervised_start(struct reel_supervised *recorder)
{
	recorder->is_wanted = true;
	recorder->has_been_tried = recorder->state == REEL_SUPERVISED_RUNNING;
	recorder->next_start = recorder->backoff = 0;
}

void reel_supervised_stop(struct reel_supervised *recorder)
{
	recorder->is_wanted = false;
	if (recorder->state != REEL_SUPERVISED_STARTING && recorder->state != REEL_SUPERVISED_RUNNING)
		return;
	recorder->state = REEL_SUPERVISED_STOPPING;
	recorder->kill_time = 0;
	kill(recorder->pid, SIGTERM);
}

bool reel_supervised_is_changing(const struct reel_supervised *recorder)
{
	return recorder->is_wanted ? !recorder->has_been_tried : recorder->state != REEL_SUPERVISED_IDLE;
}

const char *reel_supervised_state_name(const struct reel_supervised *recorder)
{
	static const char *const names[] = {
		[REEL_SUPERVISED_IDLE] = "waiting",	 [REEL_SUPERVISED_RECOVERING] = "recovering",
		[REEL_SUPERVISED_STARTING] = "starting", [REEL_SUPERVISED_RUNNING] = "running",
		[REEL_SUPERVISED_STOPPING] = "stopping",
	};
	return recorder->state == REEL_SUPERVISED_IDLE && !recorder->is_wanted ? "stopped" : names[recorder->state];
}
