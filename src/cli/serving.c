#include "cli/serving.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/units.h"
#include "daemon/child.h"
#include "daemon/daemon.h"
#include "os/io.h"

static struct reel_error *catch_signals(int *fd)
{
	static const int numbers[] = { SIGTERM, SIGINT, SIGHUP, SIGUSR2, SIGCHLD };
	sigset_t caught;
	sigemptyset(&caught);
	for (size_t i = 0; i < REEL_COUNT(numbers); i++)
		sigaddset(&caught, numbers[i]);
	sigprocmask(SIG_BLOCK, &caught, NULL);
	// A signal that our parent ignored would stay ignored in the recorders. An ignored SIGCHLD loses exit statuses.
	for (size_t i = 0; i < REEL_COUNT(numbers); i++)
		signal(numbers[i], SIG_DFL);
	*fd = signalfd(-1, &caught, SFD_NONBLOCK | SFD_CLOEXEC);
	return *fd < 0 ? reel_error_system(errno, "cannot catch signals") : NULL;
}

static void obey_signals(struct reel_daemon *daemon, int fd)
{
	for (struct signalfd_siginfo info; read(fd, &info, sizeof info) == sizeof info;) {
		if (info.ssi_signo == SIGHUP)
			reel_daemon_reload(daemon);
		else if (info.ssi_signo == SIGUSR2)
			reel_daemon_snapshot(daemon);
		else if (info.ssi_signo != SIGCHLD)
			reel_daemon_stop(daemon);
	}
}

/* In the background */

struct timestamps {
	const struct reel_observer *next; // Borrowed.
	pid_t daemon;			  // 0 while messages still go to the terminal.
};

static void note_with_time(void *context, const char *message)
{
	const struct timestamps *stamps = context;
	if (stamps->daemon == getpid())
		reel_note(stamps->next, "%.19sZ %s", reel_format_wall(reel_clock_now(CLOCK_REALTIME)).text, message);
	else
		reel_note(stamps->next, "%s", message);
}

static struct reel_error *leave_terminal(struct reel_daemon *daemon)
{
	int log;
	REEL_TRY(reel_daemon_open_log(daemon, &log));
	REEL_AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
	if (nothing < 0 || setsid() < 0 || chdir("/") || dup2(nothing, STDIN_FILENO) < 0 ||
	    dup2(log, STDOUT_FILENO) < 0 || dup2(log, STDERR_FILENO) < 0)
		return reel_error_system(errno, "cannot go into the background");
	return NULL;
}

/** With a descriptor in *ready, it goes into the background, and writes a byte there once it is ready. */
static struct reel_error *serve(const struct reel_config_source *source, int *ready)
{
	struct timestamps stamps = { .next = source->observer };
	struct reel_observer observer = { .note = note_with_time, .context = &stamps };
	struct reel_config_source stamped = *source;
	stamped.observer = &observer;

	REEL_AUTO_CLOSE int signals = -1;
	REEL_AUTO(reel_daemon) daemon = NULL;
	REEL_TRY(catch_signals(&signals));
	REEL_TRY(reel_daemon_new(&stamped, &daemon));
	if (*ready >= 0) {
		REEL_TRY(leave_terminal(daemon));
		stamps.daemon = getpid();
	}
	while (reel_daemon_step(daemon, signals)) {
		obey_signals(daemon, signals);
		if (*ready >= 0 && reel_daemon_is_ready(daemon)) {
			reel_error_free(
				reel_io_write(*ready, "the pipe", "", 1)); // Its reader may have been interrupted.
			close(reel_take_fd(ready));
		}
	}
	return NULL;
}

struct reel_error *reel_serve_in_foreground(const struct reel_config_source *source)
{
	return serve(source, &(int){ -1 });
}

struct reel_error *reel_serve_in_background(const struct reel_config_source *source, bool *is_daemon, int *status)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC))
		return reel_error_system(errno, "cannot create a pipe");
	pid_t child = fork();
	int cause = errno;
	*is_daemon = child == 0;
	close(ends[*is_daemon ? 0 : 1]);
	REEL_AUTO_CLOSE int end = ends[*is_daemon ? 1 : 0];
	if (child < 0)
		return reel_error_system(cause, "cannot start the daemon");
	if (*is_daemon) {
		reel_close_all_but(end); // Whoever gave us a pipe may be waiting for its end.
		return serve(source, &end);
	}

	char byte;
	ssize_t got;
	while ((got = read(end, &byte, 1)) < 0 && errno == EINTR)
		continue;
	int wait_status = 0;
	if (got == 1)
		return NULL;
	if (waitpid(child, &wait_status, 0) != child || !WIFEXITED(wait_status) || !WEXITSTATUS(wait_status))
		return reel_error_new(REEL_ERR_SYSTEM,
				      "the daemon ended before it was ready; see 'output' in its base folder");
	*status = WEXITSTATUS(wait_status); // The daemon has printed the reason.
	return NULL;
}
