#include "control/control.h"

#include <unistd.h>

#include "control/control_perf.h"
#include "control/control_server.h"
#include "os/path.h"

struct reel_control {
	struct reel_control_options options;
	struct reel_poller poller;
	struct reel_server *server;	// Owned; or NULL.
	struct reel_perf_control *perf; // Owned; or NULL.
	char *output;			// Owned; absolute. It is the recorder's name too.
	char *last_file;		// Owned; absolute, or NULL.
};

/* Status */

static const char *state_name(enum reel_recorder_state state)
{
	return state == REEL_RECORDER_READY	? "starting" :
	       state == REEL_RECORDER_RECORDING ? "recording" :
	       state == REEL_RECORDER_PAUSED	? "paused" :
						  "stopping";
}

static void put_coverage(const struct reel_control *control, const struct reel_recorder_status *status,
			 struct reel_buffer *out)
{
	uint64_t window = control->options.settings->window;
	if (window && window != UINT64_MAX)
		reel_message_number(out, "window_ns", window);
	reel_message_number(out, "coverage_ns", reel_sub_saturating(status->coverage.end, status->coverage.start));
	reel_message_number(out, "coverage_start_ns", status->coverage.start);
	reel_message_number(out, "coverage_end_ns", status->coverage.end);
	reel_message_number(out, "shortened", status->is_shortened);
	reel_message_number(out, "memory_bytes", status->memory);
	reel_message_number(out, "budget_bytes", status->budget);
}

static void put_counts(const struct reel_control *control, const struct reel_recorder_status *status,
		       struct reel_buffer *out)
{
	reel_message_number(out, "samples", status->samples);
	reel_message_number(out, "samples_per_second", status->samples_per_second);
	reel_message_number(out, "bytes_read", status->bytes);
	reel_message_number(out, "lost", status->lost);
	reel_message_number(out, "dropped", status->dropped);
	reel_message_number(out, "late", status->late);
	reel_message_number(out, "stacks_truncated", status->stacks_truncated);
	reel_message_number(out, "stacks_skipped", status->stacks_skipped);
	reel_message_number(out, "throttles", status->throttles);
	reel_message_number(out, "tasks", status->tasks);
	reel_message_number(out, "snapshots", status->snapshots);
	reel_message_number(out, "snapshots_pending", status->snapshots_pending);
	reel_message_number(out, "snapshots_failed", status->snapshots_failed);
	reel_message_number(out, "rotations", status->rotations);
	reel_message_number(out, "bytes_written", status->bytes_written);
	reel_message_number(out, "hook_failures", reel_triggers_hook_failures(control->options.triggers));
	reel_message_number(out, "rejected_requests", reel_server_rejected(control->server));
}

static struct reel_error *serve_status(struct reel_control *control, struct reel_call *call,
				       const struct reel_message *request)
{
	(void)request;
	struct reel_recorder_status status;
	reel_recorder_status(control->options.recorder, &status);
	struct reel_buffer *out = reel_call_reply(call);
	reel_message_begin(out, "recorder");
	reel_message_text(out, "recorder", control->output);
	reel_message_text(out, "state", state_name(status.state));
	reel_message_number(out, "pid", (uint64_t)getpid());
	reel_message_text(out, "output", control->output);
	reel_message_number(out, "uptime_ns",
			    reel_sub_saturating(reel_recorder_now(control->options.recorder), status.start_time));
	put_coverage(control, &status, out);
	put_counts(control, &status, out);
	reel_message_text(out, "last_file", control->last_file);
	REEL_LOCAL(reel_buffer) summary = { 0 };
	if (control->options.last_summary)
		control->options.last_summary(control->options.summary_context, &summary);
	reel_message_text(out, "last_summary", summary.size ? reel_buffer_string(&summary) : NULL);
	reel_message_text(out, "last_error", *status.last_error ? status.last_error : NULL);
	reel_message_end(out);

	const struct reel_gate *gate;
	for (size_t at = 0; (gate = reel_triggers_next(control->options.triggers, &at));) {
		reel_message_begin(out, "trigger");
		reel_message_text(out, "recorder", control->output);
		reel_message_text(out, "rule", gate->rule);
		reel_message_number(out, "fired", gate->fired);
		reel_message_number(out, "held_back", reel_gate_held_back(gate));
		reel_message_end(out);
	}
	return NULL;
}

/* Commands */

static void answer_with_file(void *context, const struct reel_saved *saved)
{
	struct reel_call *call = context;
	REEL_AUTO_FREE char *path = saved->path ? reel_path_absolute(saved->path) : NULL;
	if (!path) {
		reel_call_finish(call, reel_error_new(REEL_ERR_SYSTEM, "%s",
						      saved->error ? saved->error->message : "the file was not kept"));
		return;
	}
	struct reel_buffer *out = reel_call_reply(call);
	reel_message_begin(out, "file");
	reel_message_text(out, "path", path);
	reel_message_number(out, "bytes", saved->bytes);
	reel_message_number(out, "samples", saved->samples);
	reel_message_number(out, "start_ns", saved->range.start);
	reel_message_number(out, "end_ns", saved->range.end);
	reel_message_number(out, "shortened", saved->is_shortened);
	reel_message_end(out);
	reel_call_finish(call, NULL);
}

static struct reel_error *serve_snapshot(struct reel_control *control, struct reel_call *call,
					 const struct reel_message *request)
{
	struct reel_trigger_request wish = {
		.kind = REEL_FACT_CONTROL,
		.reason = reel_message_get(request, "reason"),
		.after = REEL_UNSET,
		.done = answer_with_file,
		.context = call,
	};
	const char *after = reel_message_get(request, "after_ns");
	if (after)
		REEL_TRY(reel_parse_number(after, REEL_HOUR, &wish.after));
	return reel_triggers_request(control->options.triggers, &wish);
}

static struct reel_error *serve_rotate(struct reel_control *control, struct reel_call *call,
				       const struct reel_message *request)
{
	if (control->options.settings->window)
		return serve_snapshot(control, call, request);
	return reel_recorder_rotate(control->options.recorder, answer_with_file, call);
}

static struct reel_error *serve_mark(struct reel_control *control, struct reel_call *call,
				     const struct reel_message *request)
{
	(void)call;
	struct reel_recorder *recorder = control->options.recorder;
	struct reel_fact mark = {
		.kind = REEL_FACT_MARK,
		.time = reel_recorder_now(recorder),
		.pid = REEL_NO_ID,
		.tid = REEL_NO_ID,
		.cpu = REEL_NO_ID,
		.text = reel_message_get(request, "text"),
	};
	if (!mark.text || !*mark.text || strlen(mark.text) > REEL_FACT_MAX_TEXT)
		return reel_error_new(REEL_ERR_USAGE, "a mark needs a text of 1 to %d bytes", REEL_FACT_MAX_TEXT);
	REEL_LOCAL(reel_buffer) record = { 0 };
	REEL_TRY_ALLOC(reel_fact_encode(reel_recorder_meta(recorder), &mark, &record));
	return reel_recorder_inject(recorder, reel_buffer_bytes(&record));
}

static struct reel_error *serve_switch(struct reel_control *control, struct reel_call *call,
				       const struct reel_message *request)
{
	(void)call;
	return reel_triggers_enable(control->options.triggers, reel_message_get(request, "event"),
				    reel_message_is(request, "enable"));
}

static struct reel_error *serve_stop(struct reel_control *control, struct reel_call *call,
				     const struct reel_message *request)
{
	(void)request;
	reel_recorder_stop(control->options.recorder);
	reel_call_finish_at_exit(call);
	return NULL;
}

static const struct command {
	const char *word;
	struct reel_error *(*serve)(struct reel_control *, struct reel_call *, const struct reel_message *); // Or NULL.
	bool answers_later; // Unless it fails.
} commands[] = {
	{ "ping", NULL, false },
	{ "status", serve_status, false },
	{ "snapshot", serve_snapshot, true },
	{ "rotate", serve_rotate, true },
	{ "mark", serve_mark, false },
	{ "enable", serve_switch, false },
	{ "disable", serve_switch, false },
	{ "stop", serve_stop, true },
};

static void serve(void *context, struct reel_call *call, const struct reel_message *request)
{
	struct reel_control *control = context;
	const struct command *command = commands;
	while (command < commands + REEL_COUNT(commands) && !reel_message_is(request, command->word))
		command++;
	const char *name = reel_message_get(request, "recorder");
	struct reel_error *error = NULL;
	if (command == commands + REEL_COUNT(commands))
		error = reel_error_new(REEL_ERR_USAGE, "a recorder has no command '%.40s'", request->word);
	else if (name && strcmp(name, control->output) != 0)
		error = reel_error_new(REEL_ERR_USAGE, "this is the recorder of %s, not '%.80s'", control->output,
				       name);
	else if (command->serve)
		error = command->serve(control, call, request);
	if (error || !command->answers_later)
		reel_call_finish(call, error);
}

/* The recorder's hooks */

static struct reel_error *on_ready(void *context, int fd, short revents)
{
	(void)fd, (void)revents;
	reel_poller_dispatch(&((struct reel_control *)context)->poller);
	return NULL;
}

static struct reel_error *on_tick(void *context, uint64_t watermark)
{
	(void)watermark;
	struct reel_control *control = context;
	if (control->server)
		reel_server_tick(control->server);
	return NULL;
}

static void on_saved(void *context, const struct reel_saved *saved)
{
	struct reel_control *control = context;
	if (saved->path) {
		free(control->last_file);
		control->last_file = reel_path_absolute(saved->path);
	}
}

static struct reel_error *open_channels(struct reel_control *control)
{
	const struct reel_control_options *options = &control->options;
	const char *output = options->settings->output ? options->settings->output : "-";
	REEL_TRY_ALLOC(control->output = strcmp(output, "-") != 0 ? reel_path_absolute(output) : strdup(output));
	REEL_TRY(reel_poller_open(&control->poller));
	struct reel_perf_control_target target = { options->recorder, options->triggers, options->settings->observer };
	if (options->perf_control)
		REEL_TRY(reel_perf_control_open(options->perf_control, &target, &control->poller, &control->perf));
	REEL_TRY(reel_recorder_watch(options->recorder, control->poller.fd, POLLIN, on_ready, control));
	return reel_recorder_add_hook(
		options->recorder,
		&(struct reel_recorder_hook){ .context = control, .tick = on_tick, .saved = on_saved });
}

struct reel_error *reel_control_new(const struct reel_control_options *options, struct reel_control **control)
{
	REEL_TRY_ALLOC(*control = malloc(sizeof **control));
	**control = (struct reel_control){ .options = *options, .poller.fd = -1 };
	struct reel_error *error = open_channels(*control);
	if (error)
		reel_control_free(REEL_TAKE(*control));
	return error;
}

struct reel_error *reel_control_listen(struct reel_control *control, const char *path, gid_t group)
{
	REEL_TRY(reel_server_new(&control->poller, group, serve, control, &control->server));
	return reel_server_listen(control->server, path);
}

void reel_control_free(struct reel_control *control)
{
	if (!control)
		return;
	reel_server_free(control->server);
	reel_perf_control_free(control->perf);
	reel_poller_release(&control->poller);
	free(control->output);
	free(control->last_file);
	free(control);
}
