/* Puts a configuration in force, and notices when its file changes. */
#include "daemon/reload.h"

#include "base/units.h"
#include "daemon/state.h"

#define CHECK_INTERVAL REEL_MS(250)

struct reel_supervised *reel_daemon_find(const struct reel_daemon *daemon, const char *name)
{
	REEL_EACH(recorder, &daemon->recorders)
		if (!(*recorder)->is_retired && !strcmp((*recorder)->config.name, name))
			return *recorder;
	return NULL;
}

static bool is_still_in(const struct reel_config *config, const struct reel_recorder_config *old)
{
	REEL_EACH(next, &config->recorders)
		if (!strcmp(next->name, old->name))
			return reel_arguments_equal(&next->arguments, &old->arguments);
	return false;
}

struct reel_error *reel_daemon_apply(struct reel_daemon *daemon, struct reel_config *config)
{
	REEL_TRY_ALLOC(reel_vec_reserve(&daemon->recorders, daemon->recorders.count + config->recorders.count));
	daemon->config.disk_budget = config->disk_budget;
	daemon->shared.stop_timeout = config->stop_timeout;
	daemon->next_survey = 0;
	REEL_EACH(recorder, &daemon->recorders) {
		if (is_still_in(config, &(*recorder)->config))
			continue;
		(*recorder)->is_retired = true;
		reel_supervised_stop(*recorder);
	}
	REEL_EACH(next, &config->recorders) {
		struct reel_supervised *recorder = reel_daemon_find(daemon, next->name);
		if (recorder) {
			recorder->config.restart = next->restart;
			continue;
		}
		REEL_TRY_ALLOC(recorder = reel_supervised_new(&daemon->shared, next));
		daemon->recorders.items[daemon->recorders.count++] = recorder;
	}
	return NULL;
}

static void copy_content(struct reel_buffer *to, const struct reel_buffer *from)
{
	to->size = 0;
	reel_buffer_add(to, from->data, from->size);
}

static bool is_same_content(const struct reel_buffer *a, const struct reel_buffer *b)
{
	return a->size == b->size && (!a->size || !memcmp(a->data, b->data, a->size));
}

static struct reel_error *load(struct reel_daemon *daemon, struct reel_config *config)
{
	daemon->config_read.size = daemon->config_tried.size = 0;
	REEL_TRY(reel_config_read(daemon->source.path, &daemon->config_read));
	copy_content(&daemon->config_tried, &daemon->config_read);
	return reel_config_parse(&daemon->source, reel_buffer_bytes(&daemon->config_read), config);
}

struct reel_error *reel_daemon_read_config(struct reel_daemon *daemon)
{
	return load(daemon, &daemon->config);
}

static struct reel_error *try_reload(struct reel_daemon *daemon)
{
	REEL_LOCAL(reel_config) config = { 0 };
	REEL_TRY(load(daemon, &config));
	if (!daemon->config_read.size)
		return reel_error_new(REEL_ERR_CORRUPT, "%s is empty", daemon->source.path);
	if (strcmp(config.base, daemon->config.base) != 0 || config.group != daemon->config.group)
		return reel_error_new(REEL_ERR_UNSUPPORTED, "%s: base and group change only when the daemon restarts",
				      daemon->source.path);
	REEL_EACH(next, &config.recorders) {
		const struct reel_supervised *present = reel_daemon_find(daemon, next->name);
		if (!present || !reel_arguments_equal(&present->config.arguments, &next->arguments))
			REEL_TRY(reel_recorder_config_verify(next, daemon->source.path));
	}
	return reel_daemon_apply(daemon, &config);
}

void reel_daemon_reload(struct reel_daemon *daemon)
{
	if (daemon->phase == REEL_DAEMON_STOPPING)
		return;
	reel_error_free(daemon->config_error);
	daemon->config_error = try_reload(daemon);
	if (daemon->config_error) {
		reel_note(daemon->source.observer, "keeping the old configuration: %s", daemon->config_error->message);
		return;
	}
	daemon->reloads++;
	reel_note(daemon->source.observer, "reloaded %s", daemon->source.path);
}

/*
 * Reading a small file a few times a second sees every way of saving it, on every file system. It must be the same
 * twice in a row, so that a file that is half written does not stop the recorders of its other half.
 */
void reel_daemon_watch_config(struct reel_daemon *daemon, uint64_t now)
{
	if (now < daemon->next_config_check)
		return;
	daemon->next_config_check = now + CHECK_INTERVAL;
	REEL_LOCAL(reel_buffer) content = { 0 };
	REEL_AUTO(reel_error) unreadable = reel_config_read(daemon->source.path, &content);
	if (unreadable)
		content.size = 0;
	if (!is_same_content(&content, &daemon->config_read))
		copy_content(&daemon->config_read, &content);
	else if (!is_same_content(&content, &daemon->config_tried))
		reel_daemon_reload(daemon);
}

void reel_daemon_stop(struct reel_daemon *daemon)
{
	daemon->phase = REEL_DAEMON_STOPPING;
	reel_notify(&daemon->notifier, "STOPPING=1");
	REEL_EACH(recorder, &daemon->recorders) {
		(*recorder)->is_retired = true;
		reel_supervised_stop(*recorder);
	}
}
