#include "os/shell.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/units.h"
#include "base/vec.h"

#define PATH_VARIABLE "PERFREEL_SNAPSHOT"
#define FIRST_NAP REEL_US(200)
#define LONGEST_NAP REEL_MS(20)
#define CHECK_TIMEOUT REEL_SECONDS(60)

static bool is_overridden(const char *variable, const char *const *variables)
{
	size_t length = strcspn(variable, "=") + 1;
	for (; variables && *variables; variables++)
		if (!strncmp(variable, *variables, length))
			return true;
	return false;
}

/** Gives an errno, or 0. posix_spawn shares our memory, so a large window does not slow it. */
static int spawn(const char *program, const char *const *arguments, const char *const *environment, pid_t *pid)
{
	posix_spawnattr_t attributes;
	posix_spawn_file_actions_t actions;
	sigset_t none, all;
	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawn_file_actions_init(&actions);
	int failure = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	if (!failure)
		failure = posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
	if (!failure)
		failure = posix_spawn(pid, program, &actions, &attributes, (char *const *)arguments,
				      (char *const *)environment);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return failure;
}

/** In "$1.txt" the path only lends its name to another file. */
static bool is_whole_path(const char *at)
{
	static const char *const spellings[] = { "$1", "${1}", "$@", "$" PATH_VARIABLE, "${" PATH_VARIABLE "}" };
	for (size_t i = 0; i < REEL_COUNT(spellings); i++) {
		size_t length = strlen(spellings[i]);
		if (!strncmp(at, spellings[i], length))
			return strchr(" \t\n;|&<>)`", at[length + (at[length] == '"')]);
	}
	return false;
}

/** Whether the shell would put the path itself somewhere in the command. */
static bool places_path_itself(const char *command)
{
	char quote = 0;
	for (const char *at = command; *at; at++) {
		if (*at == quote)
			quote = 0;
		else if (quote == '\'')
			continue;
		else if (*at == '\\' && at[1])
			at++;
		else if (!quote && (*at == '\'' || *at == '"'))
			quote = *at;
		else if (is_whole_path(at))
			return true;
	}
	return false;
}

static struct reel_error *start(const char *flags, const char *command, const char *path, const char *const *variables,
				pid_t *pid)
{
	REEL_LOCAL(reel_buffer) alias = { 0 };
	reel_buffer_printf(&alias, PATH_VARIABLE "=%s", path);
	const char *const own[] = { reel_buffer_string(&alias), NULL };
	REEL_LOCAL_VEC(const char *) environment = { 0 };
	REEL_TRY_ALLOC(!alias.failed && reel_vec_push(&environment, own[0]));
	for (char **variable = environ; variable && *variable; variable++)
		if (!is_overridden(*variable, variables) && !is_overridden(*variable, own))
			REEL_TRY_ALLOC(reel_vec_push(&environment, *variable));
	for (const char *const *variable = variables; variable && *variable; variable++)
		REEL_TRY_ALLOC(reel_vec_push(&environment, *variable));
	REEL_TRY_ALLOC(reel_vec_push(&environment, NULL));

	REEL_LOCAL(reel_buffer) script = { 0 };
	REEL_LOCAL(reel_buffer) argument = { 0 };
	reel_buffer_printf(&script, "%s%s", command, places_path_itself(command) ? "" : " \"$1\"");
	reel_buffer_printf(&argument, "%s%s", path[0] == '-' ? "./" : "", path);
	const char *arguments[] = {
		"sh", flags, reel_buffer_string(&script), "sh", reel_buffer_string(&argument), NULL
	};
	REEL_TRY_ALLOC(!script.failed && !argument.failed);
	int failure = spawn("/bin/sh", arguments, environment.items, pid);
	return failure ? reel_error_system(failure, "cannot start '%s'", command) : NULL;
}

/** Polls, since a timed wait needs either a signal handler or Linux 5.3. */
static struct reel_error *await(const char *command, pid_t pid, uint64_t timeout, int *status)
{
	uint64_t deadline = reel_add_saturating(reel_clock_now(CLOCK_MONOTONIC), timeout);
	for (uint64_t nap = FIRST_NAP; reel_clock_now(CLOCK_MONOTONIC) < deadline;
	     nap = REEL_MIN(2 * nap, LONGEST_NAP)) {
		pid_t ended = waitpid(pid, status, WNOHANG);
		if (ended == pid)
			return NULL;
		if (ended < 0)
			return reel_error_system(errno, "cannot wait for '%s'", command);
		nanosleep(&(struct timespec){ .tv_nsec = (long)nap }, NULL);
	}
	kill(-pid, SIGKILL);
	while (waitpid(pid, status, 0) < 0 && errno == EINTR)
		continue;
	return reel_error_new(REEL_ERR_LIMIT, "'%s' was killed after %s", command, reel_format_duration(timeout).text);
}

struct reel_error *reel_shell_run(const char *command, const char *path, const char *const *variables, uint64_t timeout,
				  int *exit_status)
{
	enum { CANNOT_EXECUTE = 126, NOT_FOUND = 127, SIGNAL_BASE = 128 }; // How a shell tells of its own child.
	pid_t pid = 0;
	int status = 0;
	REEL_TRY(start("-c", command, path, variables, &pid));
	REEL_TRY(await(command, pid, timeout, &status));
	*exit_status = WIFSIGNALED(status) ? SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
	if (*exit_status == CANNOT_EXECUTE || *exit_status == NOT_FOUND)
		return reel_error_new(REEL_ERR_SYSTEM, "'%s' could not be run", command);
	if (*exit_status > SIGNAL_BASE && *exit_status < SIGNAL_BASE + NSIG)
		return reel_error_new(REEL_ERR_SYSTEM, "'%s' died by signal %d", command, *exit_status - SIGNAL_BASE);
	return NULL;
}

struct reel_error *reel_shell_check(const char *flag, const char *command)
{
	pid_t pid = 0;
	int status = 0;
	REEL_TRY(start("-nc", command, "", NULL, &pid));
	REEL_TRY(await(command, pid, CHECK_TIMEOUT, &status));
	return status ? reel_error_new(REEL_ERR_USAGE, "%s: the shell cannot parse '%s'", flag, command) : NULL;
}

struct reel_error *reel_process_run(const char *program, const char *const *arguments, uint64_t timeout)
{
	pid_t pid = 0;
	int status = 0, failure = spawn(program, arguments, (const char *const *)environ, &pid);
	if (failure)
		return reel_error_system(failure, "cannot start %s", program);
	REEL_TRY(await(arguments[0], pid, timeout, &status));
	return status ? reel_error_new(REEL_ERR_SYSTEM, "'%s' failed", arguments[0]) : NULL;
}
