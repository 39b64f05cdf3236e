#include "capture/command.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define STATUS_NOT_RUN 127
#define STATUS_SIGNAL_BASE 128

/** The command must not inherit what the recorder does about signals. Those ignored by our own parent stay so. */
static void reset_signals(void)
{
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action;
		if (!sigaction(number, NULL, &action) &&
		    (action.sa_handler != SIG_IGN || number == SIGPIPE || number == SIGXFSZ))
			signal(number, SIG_DFL);
	}
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

__attribute__((noreturn)) static void wait_and_execute(int gate, char *const *command)
{
	reset_signals();
	prctl(PR_SET_NAME, REEL_HELD_NAME);
	char go = 0;
	if (TEMP_FAILURE_RETRY(write(gate, &go, 1)) == 1 && TEMP_FAILURE_RETRY(read(gate, &go, 1)) == 1) {
		execvp(command[0], command);
		int errnum = errno;
		send(gate, &errnum, sizeof errnum, MSG_NOSIGNAL);
	}
	_exit(STATUS_NOT_RUN);
}

struct reel_error *reel_child_hold(char *const *command, struct reel_child **child)
{
	REEL_AUTO(reel_child) made = malloc(sizeof *made);
	REEL_TRY_ALLOC(made);
	*made = (struct reel_child){ .name = strdup(command[0]), .gate = -1, .exit_fd = -1, .reaped = true };
	REEL_TRY_ALLOC(made->name);
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return reel_error_system(errno, "cannot start %s", made->name);
	made->gate = ends[0];
	made->pid = fork();
	if (!made->pid) {
		close(ends[0]);
		wait_and_execute(ends[1], command);
	}
	int errnum = errno;
	close(ends[1]);
	if (made->pid < 0)
		return reel_error_system(errnum, "cannot start %s", made->name);
	made->reaped = false;
#ifdef SYS_pidfd_open
	made->exit_fd = (int)syscall(SYS_pidfd_open, made->pid, 0);
#endif
	char ready;
	if (TEMP_FAILURE_RETRY(read(made->gate, &ready, 1)) != 1)
		return reel_error_new(REEL_ERR_SYSTEM, "the process for %s ended before it could run", made->name);
	*child = REEL_TAKE(made);
	return NULL;
}

struct reel_error *reel_child_run(struct reel_child *child)
{
	REEL_AUTO_CLOSE int gate = reel_take_fd(&child->gate);
	int errnum;
	if (gate < 0 || send(gate, "", 1, MSG_NOSIGNAL) != 1 ||
	    TEMP_FAILURE_RETRY(read(gate, &errnum, sizeof errnum)) != sizeof errnum)
		return NULL;
	reel_child_reap(child, true);
	return reel_error_system(errnum, "cannot run %s", child->name);
}

bool reel_child_reap(struct reel_child *child, bool wait)
{
	if (child->reaped)
		return true;
	// Where SIGCHLD is ignored there is no status to collect, and waitpid fails once the child is gone.
	int status = 0;
	if (!TEMP_FAILURE_RETRY(waitpid(child->pid, &status, wait ? 0 : WNOHANG)))
		return false;
	child->status = WIFSIGNALED(status) ? STATUS_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
	child->reaped = true;
	return true;
}

void reel_child_free(struct reel_child *child)
{
	if (!child)
		return;
	if (child->gate >= 0 && !child->reaped) {
		kill(child->pid, SIGKILL);
		reel_child_reap(child, true);
	}
	reel_auto_close(&child->gate);
	reel_auto_close(&child->exit_fd);
	free(child->name);
	free(child);
}
