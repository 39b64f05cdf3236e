#include "cli/trace_live.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/units.h"
#include "capture/tracepoints.h"
#include "cli/console.h"
#include "os/io.h"
#include "recorder/recorder.h"
#include "recorder/source.h"

/** A line waits for the next pass over the rings, and for the slack by which that stays behind the present. */
#define INTERVAL REEL_MS(15)
#define SLACK REEL_MS(10)

enum { SIGNAL_STATUS_BASE = 128 };

struct session {
	struct reel_trace *trace;	   // Borrowed.
	const struct reel_outfile *output; // Borrowed.
	struct reel_capture *capture;	   // Owned, as are the next two.
	struct reel_recorder *recorder;
	struct reel_spans *spans;
	struct reel_ring_source source;
	struct reel_buffer text;
};

static struct reel_recorder *volatile running;

static void session_release(struct session *session)
{
	running = NULL;
	reel_spans_free(session->spans);
	reel_recorder_free(session->recorder);
	reel_capture_free(session->capture);
	reel_buffer_release(&session->text);
}

static void on_signal(int number)
{
	(void)number;
	struct reel_recorder *recorder = running;
	int saved = errno;
	if (recorder)
		reel_recorder_stop(recorder);
	errno = saved;
}

/** A second signal is not caught, so that a reader of the output that has stalled cannot hold the user. */
static void catch_signals(void)
{
	const struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART | SA_RESETHAND };
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	signal(SIGCHLD, SIG_DFL);
}

static struct reel_error *print_batch(void *context, struct reel_batch *batch)
{
	struct session *session = context;
	struct reel_stage pairing = reel_spans_stage(session->spans);
	REEL_TRY(pairing.run(pairing.context, batch));
	REEL_EACH(record, &batch->records)
		REEL_TRY(reel_trace_add(session->trace, session->spans, reel_recorder_tasks(session->recorder), record,
					&session->text));
	return reel_io_flush(session->output->fd, session->output->name, &session->text);
}

static struct reel_error *on_start(void *context)
{
	struct session *session = context;
	struct reel_recorder_status status;
	reel_recorder_status(session->recorder, &status);
	reel_spans_start(session->spans, status.start_time);
	return NULL;
}

/** Appends the events that give paths as text, with commas between. A kernel that has neither kind refuses the probe.
 */
static struct reel_error *list_path_events(const struct reel_trace *trace, struct reel_buffer *list)
{
	static const char prefix[] = "syscalls:sys_enter_";
	REEL_AUTO(reel_machine) machine = NULL;
	REEL_LOCAL(reel_names) calls = { 0 };
	REEL_LOCAL(reel_buffer) format = { 0 };
	REEL_TRY(reel_machine_new(NULL, &machine));
	REEL_TRY(reel_tracepoints_match(machine, "syscalls", "sys_enter_*", &calls));
	reel_pseudo_text(&format, machine->tracefs, "events/syscalls/sys_enter_openat/format");
	bool has_texts = strstr(reel_buffer_string(&format), REEL_PATH_FIELD);
	REEL_EACH(call, &calls.names) {
		if (!reel_trace_wants_path(trace, *call + strlen(prefix)))
			continue;
		if (has_texts)
			reel_buffer_printf(list, "%s%s", list->size ? "," : "", *call);
		else if (!list->size)
			reel_buffer_text(list, REEL_PATH_PROBE);
	}
	return reel_buffer_check(list);
}

static struct reel_error *open_session(struct session *session, const struct reel_capture_options *target)
{
	static const char *const definition = "syscall";
	REEL_LOCAL(reel_buffer) paths = { 0 };
	reel_error_free(list_path_events(session->trace, &paths)); // Opening the session says what is wrong.
	const struct reel_event_request events[] = {
		{ .text = "raw_syscalls:sys_enter", .implied = true },
		{ .text = "raw_syscalls:sys_exit", .implied = true },
		{ .text = reel_buffer_string(&paths), .optional = true },
	};
	struct reel_capture_options options = *target;
	options.events = events;
	options.event_count = REEL_COUNT(events) - !paths.size;
	options.exclude_self = true; // Each line is a system call, which would call for another line.
	options.observer = reel_console();
	REEL_TRY(reel_capture_open(&options, &session->capture));
	session->source = reel_ring_source_from_capture(session->capture);
	const struct reel_recorder_settings settings = { .interval = INTERVAL,
							 .slack = SLACK,
							 .observer = reel_console() };
	REEL_TRY(reel_recorder_new(&settings, &session->source, &session->recorder));

	const struct reel_live_spans live = {
		.definitions = &definition,
		.count = 1,
		.options = reel_trace_span_options(),
		.meta = reel_recorder_meta(session->recorder),
		.tasks = reel_recorder_tasks(session->recorder),
		.observer = reel_console(),
		.system_wide = reel_capture_is_cpu_wide(session->capture),
	};
	REEL_TRY(reel_spans_for_live(&live, &session->spans));
	return reel_recorder_add_hook(
		session->recorder,
		&(struct reel_recorder_hook){ .context = session, .stage = print_batch, .started = on_start });
}

/** A command does not outlive its trace, and being ended by us is not its failure. */
static int conclude(const struct session *session)
{
	struct reel_recorder_status status;
	reel_recorder_status(session->recorder, &status);
	if (status.lost || status.dropped)
		reel_note(reel_console(), "warning: %s events were lost, so calls are missing; use larger rings (-m)",
			  reel_format_count(status.lost + status.dropped).text);
	if (status.has_exited)
		return WIFSIGNALED(status.wait_status) ? SIGNAL_STATUS_BASE + WTERMSIG(status.wait_status) :
							 WEXITSTATUS(status.wait_status);
	int pid = reel_capture_command_pid(session->capture);
	if (pid && status.start_time)
		kill(pid, SIGTERM);
	return 0;
}

struct reel_error *reel_trace_live(struct reel_trace *trace, const struct reel_capture_options *target,
				   const struct reel_outfile *output, int *status)
{
	REEL_LOCAL(session) session = { .trace = trace, .output = output };
	REEL_TRY(open_session(&session, target));
	running = session.recorder;
	catch_signals();
	struct reel_error *error = reel_recorder_run(session.recorder);
	*status = conclude(&session);
	return error;
}
