#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/console.h"
#include "cli/record_check.h"
#include "cli/record_setup.h"
#include "cli/record_summary.h"
#include "cli/record_waits.h"
#include "format/features.h"
#include "recorder/source.h"

/** How long a command that we told to end may take, before it is left to itself. */
#define COMMAND_PATIENCE REEL_SECONDS(5)
#define INTERRUPT_ECHO REEL_SECONDS(1)

enum { SIGNAL_STATUS_BASE = 128 };

extern const struct reel_command reel_command_record;

struct session {
	struct reel_record_options options;
	struct reel_record_spans spans;
	struct reel_record_report report;
	struct reel_capture *capture;	 // Owned.
	struct reel_wait_watcher *waits; // Owned; or NULL.
	struct reel_ring_source source;
	struct reel_recorder *recorder; // Owned.
	int snapshot_signals;		// Owned; counts SIGUSR2.
};

static struct session *volatile signalled_session;

/** A later SIGINT kills the recorder, in case a disk or a hook hangs. An immediate one does not: timeout(1) sends two.
 */
static void give_up_if_repeated(void)
{
	static uint64_t first;
	uint64_t now = reel_clock_now(CLOCK_MONOTONIC);
	first = first ?: now;
	if (now - first < INTERRUPT_ECHO)
		return;
	signal(SIGINT, SIG_DFL);
	raise(SIGINT);
}

static void on_signal(int number)
{
	struct session *session = signalled_session;
	int saved = errno;
	if (number == SIGINT)
		give_up_if_repeated();
	if (session && number == SIGUSR2)
		eventfd_write(session->snapshot_signals, 1);
	else if (session)
		reel_recorder_stop(session->recorder);
	errno = saved;
}

static void catch_signals(void)
{
	static const int stopping[] = { SIGINT, SIGTERM, SIGHUP };
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART }, before;
	sigaction(SIGUSR2, &action, NULL);
	for (size_t at = 0; at < REEL_COUNT(stopping); at++) {
		// Under nohup, SIGHUP stays ignored.
		if (stopping[at] != SIGHUP || (sigaction(SIGHUP, NULL, &before) == 0 && before.sa_handler != SIG_IGN))
			sigaction(stopping[at], &action, NULL);
	}
	// SIGPIPE and SIGXFSZ become errors of the write. The command was forked already, and keeps its own actions.
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
}

static struct reel_error *snapshot_signalled(void *context, int fd, short revents)
{
	(void)revents;
	struct session *session = context;
	eventfd_t count;
	if (eventfd_read(fd, &count) != 0)
		return NULL;
	struct reel_triggers *triggers = session->options.watching.triggers;
	struct reel_trigger_request request = { .kind = REEL_FACT_SIGNAL, .after = REEL_UNSET };
	reel_recorder_report(session->recorder, triggers ? reel_triggers_request(triggers, &request) :
							   reel_recorder_rotate(session->recorder, NULL, NULL));
	return NULL;
}

static void session_release(struct session *session)
{
	signalled_session = NULL;
	reel_wait_watcher_free(session->waits);
	reel_record_spans_release(&session->spans);
	reel_recorder_free(session->recorder);
	reel_capture_free(session->capture);
	reel_auto_close(&session->snapshot_signals);
	reel_record_options_release(&session->options);
}

static struct reel_error *store_command_line(struct reel_meta *meta, int argc, char **argv)
{
	REEL_LOCAL_VEC(const char *) words = { 0 };
	REEL_TRY_ALLOC(reel_vec_push(&words, program_invocation_name));
	for (int at = 0; at < argc; at++)
		REEL_TRY_ALLOC(reel_vec_push(&words, argv[at]));
	return reel_meta_set_cmdline(meta, words.count, words.items);
}

/** When standard output carries the recording, the command that is forked here gets standard error in its place. */
static struct reel_error *open_capture(struct session *session)
{
	const char *output = session->options.settings.output;
	if (strcmp(output, "-") != 0 && strcmp(output, "/dev/stdout") != 0)
		return reel_capture_open(&session->options.capture, &session->capture);
	REEL_AUTO_CLOSE int recording = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (recording < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
		return reel_error_system(errno, "cannot use standard output");
	struct reel_error *error = reel_capture_open(&session->options.capture, &session->capture);
	dup2(recording, STDOUT_FILENO);
	return error;
}

static struct reel_error *open_session(struct session *session)
{
	struct reel_record_options *options = &session->options;
	options->capture.events = options->events.items;
	options->capture.event_count = options->events.count;
	REEL_TRY(open_capture(session));
	if (reel_capture_wants_overwrite(session->capture) && !options->settings.window)
		options->settings.window = UINT64_MAX;
	session->source = reel_ring_source_from_capture(session->capture);
	REEL_TRY(reel_recorder_new(&options->settings, &session->source, &session->recorder));
	struct reel_recorder_hook announcer = { .context = options, .saved = reel_record_announce };
	REEL_TRY(reel_recorder_add_hook(session->recorder, &announcer));
	REEL_TRY(reel_record_waits_attach(options, &session->spans, session->capture, session->recorder,
					  &session->waits));
	REEL_TRY(reel_record_spans_attach(&session->spans, options, session->recorder));
	struct reel_trigger_scope scope = {
		.recorder = session->recorder,
		.settings = &options->settings,
		.spans = session->spans.spans,
		.pids = options->capture.pids,
		.cgroups = options->capture.cgroups,
		.command_pid = (uint32_t)reel_capture_command_pid(session->capture),
	};
	session->report =
		(struct reel_record_report){ &options->settings, &options->wait_rules, PTHREAD_MUTEX_INITIALIZER, "" };
	options->watching.report = options->explain ? &session->report : NULL;
	REEL_TRY(reel_watching_attach(&options->watching, &scope));

	session->snapshot_signals = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (session->snapshot_signals < 0)
		return reel_error_system(errno, "cannot make an event descriptor");
	return reel_recorder_watch(session->recorder, session->snapshot_signals, POLLIN, snapshot_signalled, session);
}

/** The size of the sample rings, or 0 if no ring was ever too small. */
static size_t outgrown_ring_size(const struct reel_capture *capture)
{
	size_t count = reel_capture_ring_count(capture);
	for (size_t at = 0; at < count; at++)
		if (reel_ring_was_full(reel_capture_ring(capture, at)))
			return reel_capture_ring(capture, count - 1)->size;
	return 0;
}

/** As in perf, a command does not outlive its recording, and being ended by us is not its failure. */
static int end_command(struct session *session)
{
	struct reel_recorder_status recorded;
	reel_recorder_status(session->recorder, &recorded);
	if (recorded.has_exited)
		return WIFSIGNALED(recorded.wait_status) ? SIGNAL_STATUS_BASE + WTERMSIG(recorded.wait_status) :
							   WEXITSTATUS(recorded.wait_status);
	int pid = reel_capture_command_pid(session->capture), status = 0;
	if (!pid || !recorded.start_time || kill(pid, SIGTERM) < 0)
		return 0;
	uint64_t deadline = reel_clock_now(CLOCK_MONOTONIC) + COMMAND_PATIENCE;
	while (!reel_capture_reap(session->capture, false, &status)) {
		if (reel_clock_now(CLOCK_MONOTONIC) >= deadline) {
			reel_note(reel_console(), "the command ignores SIGTERM, and goes on as process %d", pid);
			return 0;
		}
		nanosleep(&(struct timespec){ .tv_nsec = REEL_MS(2) }, NULL);
	}
	return status == SIGNAL_STATUS_BASE + SIGTERM ? 0 : status;
}

/** A signal that comes while the events are being opened waits until there is a recorder to tell. */
static void hold_signals(int how)
{
	sigset_t held;
	sigemptyset(&held);
	sigaddset(&held, SIGUSR2);
	sigaddset(&held, SIGINT);
	sigaddset(&held, SIGTERM);
	sigprocmask(how, &held, NULL);
}

static struct reel_error *run(int argc, char **argv, int *status)
{
	REEL_LOCAL(session) session = { .snapshot_signals = -1 };
	REEL_TRY(reel_record_options_parse(&session.options, &reel_command_record, NULL, argc, argv));
	REEL_TRY(reel_record_apply_perf_options(&session.options));
	REEL_TRY(reel_record_plan(&session.options, &session.spans));
	if (session.options.is_dry_run) {
		REEL_AUTO(reel_error) missing = NULL; // The options may be meant for another machine.
		return reel_record_check(&session.options, &missing);
	}
	reel_record_choose_pipe(&session.options);
	hold_signals(SIG_BLOCK);
	REEL_TRY(open_session(&session));
	REEL_TRY(store_command_line(reel_recorder_meta(session.recorder), argc, argv));
	signalled_session = &session;
	catch_signals();
	hold_signals(SIG_UNBLOCK);

	struct reel_error *error = reel_recorder_run(session.recorder);
	reel_record_waits_summarize(session.waits);
	reel_record_spans_summarize(&session.spans);
	reel_record_summarize(session.recorder, &session.options, outgrown_ring_size(session.capture));
	reel_watching_finish(&session.options.watching);
	*status = end_command(&session);
	return error;
}

const struct reel_command reel_command_record = {
	.name = "record",
	.summary = "record to a file, to rotating files, or into a window",
	.usage = "[OPTIONS] [-- COMMAND...]",
	.details =
		"Records a command, running processes, or with no target every task. Every file opens in perf, and\n"
		"resolves alone. With --window the last seconds stay in memory: SIGUSR2 saves them as\n"
		"FILE.YYYYMMDDhhmmssCC while recording goes on, and the last window goes to FILE at exit.\n"
		"Without a window, SIGUSR2 completes the current file under such a name.\n\n"
		"A --trigger saves a snapshot by itself. Its RULE is one of:\n"
		"  EVENT [if CONDITION]           'syscalls:sys_exit_openat if ret == -24'\n"
		"  SPAN > TIME [if CONDITION]     'offcpu > 100ms'; it fires while the span is still open\n"
		"  rate(EVENT) > N/s [over TIME]  'rate(major-faults) > 500/s over 5s'; also with <\n"
		"  exit[(PID or NAME)]            the process dies by a signal, or exits with a failing status\n"
		"  pressure(cpu|memory|io [full][, CGROUP]) > P% [over TIME]\n\n"
		"With a window, rotation or a trigger, 'perfreel ctl snapshot' (or status, mark, stop, ...) finds the\n"
		"recorder by itself. To choose the place, give --socket PATH to both.",
	.examples = "perfreel record -g -- ./server\n"
		    "perfreel record --explain --window 30s --trigger 'stall > 100ms' -p 1234\n"
		    "perfreel record -a -g --window 30s --budget 256M -o out/perf.data\n"
		    "perfreel record -p 1234 -g --window 10s --span offcpu --spool /var/tmp/spool\n"
		    "perfreel record -g --window 10s --trigger 'offcpu > 100ms' --after 2s --cooldown 1m -- ./server\n"
		    "perfreel record -a --switch-output=1m --switch-max-files 60 --keep-if ./interesting.sh\n"
		    "perfreel record -e 'sched:*' -a -o - -- sleep 1 | perfreel script -i -",
	.runs_program = true,
	.run = run,
};
