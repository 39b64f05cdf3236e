/* The commands of the daemon's socket. */
#include "daemon/reload.h"
#include "daemon/state.h"

static struct reel_error *find_named(const struct reel_daemon *daemon, const char *name, struct reel_supervised **found)
{
	*found = name ? reel_daemon_find(daemon, name) : NULL;
	if (!name || *found)
		return NULL;
	REEL_LOCAL(reel_buffer) names = { 0 };
	REEL_EACH(recorder, &daemon->recorders)
		if (!(*recorder)->is_retired)
			reel_buffer_printf(&names, "%s%s", names.size ? ", " : "", (*recorder)->config.name);
	return reel_error_new(REEL_ERR_USAGE, "there is no recorder '%.80s'; the daemon has %.1000s", name,
			      names.size ? reel_buffer_string(&names) : "none");
}

static struct reel_error *wait_for_change(struct reel_daemon *daemon, struct reel_call *call, const char *name,
					  bool wants_running)
{
	REEL_AUTO_FREE char *copy = name ? strdup(name) : NULL;
	REEL_TRY_ALLOC((copy || !name) && reel_vec_reserve(&daemon->waiters, daemon->waiters.count + 1));
	daemon->waiters.items[daemon->waiters.count++] =
		(struct reel_pending_reply){ call, REEL_TAKE(copy), wants_running };
	return NULL;
}

static bool concerns(const struct reel_pending_reply *waiter, const struct reel_supervised *recorder)
{
	return !waiter->name || !strcmp(waiter->name, recorder->config.name);
}

/** False while there is more to wait for. */
static bool try_answer(const struct reel_daemon *daemon, const struct reel_pending_reply *waiter)
{
	struct reel_supervised *failed = NULL;
	REEL_EACH(recorder, &daemon->recorders) {
		if (concerns(waiter, *recorder) && reel_supervised_is_changing(*recorder))
			return false;
		if (concerns(waiter, *recorder) && waiter->wants_running &&
		    (*recorder)->state != REEL_SUPERVISED_RUNNING)
			failed = *recorder;
	}
	reel_call_finish(waiter->call, failed ? reel_error_new(REEL_ERR_SYSTEM, "%s: %s", failed->config.name,
							       reel_buffer_string(&failed->last_exit)) :
						NULL);
	return true;
}

void reel_daemon_answer_waiters(struct reel_daemon *daemon)
{
	for (size_t i = daemon->waiters.count; i--;) {
		if (!try_answer(daemon, &daemon->waiters.items[i]))
			continue;
		free(daemon->waiters.items[i].name);
		daemon->waiters.items[i] = daemon->waiters.items[--daemon->waiters.count];
	}
}

static bool is_relayed(const struct reel_message *request)
{
	static const char *const words[] = { "status", "ping", "snapshot", "rotate", "mark", "enable", "disable" };
	for (size_t i = 0; i < REEL_COUNT(words); i++)
		if (reel_message_is(request, words[i]))
			return true;
	return false;
}

static struct reel_error *serve(struct reel_daemon *daemon, struct reel_call *call, const struct reel_message *request)
{
	const char *name = reel_message_get(request, "recorder");
	struct reel_supervised *named;
	REEL_TRY(find_named(daemon, name, &named));
	if (is_relayed(request))
		return reel_relay_start(daemon, call, request, named);
	if (reel_message_is(request, "stop") && named) {
		reel_supervised_stop(named);
		return wait_for_change(daemon, call, name, false);
	}
	if (reel_message_is(request, "stop")) {
		reel_daemon_stop(daemon);
		reel_call_finish_at_exit(call);
		return NULL;
	}
	if (daemon->phase == REEL_DAEMON_STOPPING)
		return reel_error_new(REEL_ERR_CANCELLED, "the daemon is stopping");
	if (reel_message_is(request, "start")) {
		REEL_EACH(recorder, &daemon->recorders)
			if (named ? *recorder == named : !(*recorder)->is_retired)
				reel_supervised_start(*recorder);
		return wait_for_change(daemon, call, name, true);
	}
	if (!reel_message_is(request, "reload"))
		return reel_error_new(REEL_ERR_USAGE, "the daemon has no command '%.40s'", request->word);
	reel_daemon_reload(daemon);
	if (daemon->config_error)
		return reel_error_new(REEL_ERR_CORRUPT, "the old configuration stays: %s",
				      daemon->config_error->message);
	return wait_for_change(daemon, call, NULL, false);
}

void reel_daemon_serve(void *context, struct reel_call *call, const struct reel_message *request)
{
	struct reel_error *error = serve(context, call, request);
	if (error)
		reel_call_finish(call, error);
}
