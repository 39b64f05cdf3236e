#include "cli/explain_live.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/units.h"
#include "cli/options.h"
#include "os/folder.h"

enum { SIGNAL_STATUS_BASE = 128 };

static volatile sig_atomic_t recorder_pid;

/** A terminal's interrupt reaches the recorder by itself. It ends the recording, which is then explained. */
static void pass_on(int number)
{
	int saved = errno;
	if (recorder_pid > 0)
		kill(recorder_pid, number == SIGINT ? SIGTERM : number);
	errno = saved;
}

static struct reel_error *choose_path(struct reel_live_recording *live)
{
	if (live->keep_as) {
		REEL_TRY_ALLOC(live->path = strdup(live->keep_as));
		return NULL;
	}
	const char *parent = getenv("TMPDIR");
	parent = parent && *parent ? parent : access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
	REEL_LOCAL(reel_buffer) name = { 0 };
	reel_buffer_printf(&name, "%s/perfreel-explain-XXXXXX", parent);
	REEL_AUTO_FREE char *folder = strdup(reel_buffer_string(&name));
	REEL_TRY_ALLOC(folder && !name.failed);
	if (!mkdtemp(folder))
		return reel_error_remedy(reel_error_system(errno, "cannot make a folder in %s", parent),
					 "set TMPDIR, or give --keep FILE");
	live->folder = REEL_TAKE(folder);
	name.size = 0;
	reel_buffer_printf(&name, "%s/perf.data", live->folder);
	REEL_TRY_ALLOC((live->path = strdup(reel_buffer_string(&name))) && !name.failed);
	return NULL;
}

/** `old` is zeroed if there was no such file. */
static bool is_new_file(const char *path, const struct stat *old)
{
	struct stat now;
	return stat(path, &now) == 0 && (now.st_ino != old->st_ino || now.st_mtim.tv_sec != old->st_mtim.tv_sec ||
					 now.st_mtim.tv_nsec != old->st_mtim.tv_nsec);
}

static struct reel_error *run_recorder(struct reel_live_recording *live, const struct reel_words_list *words)
{
	struct stat old;
	if (stat(live->path, &old) != 0)
		old = (struct stat){ 0 };
	posix_spawn_file_actions_t actions;
	REEL_TRY_ALLOC(!posix_spawn_file_actions_init(&actions));
	int failure = live->frees_output ? posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO) : 0;
	static const int passed[] = { SIGINT, SIGTERM, SIGHUP };
	struct sigaction before[REEL_COUNT(passed)];
	for (size_t i = 0; i < REEL_COUNT(passed); i++)
		if (sigaction(passed[i], NULL, &before[i]) == 0 && before[i].sa_handler != SIG_IGN)
			sigaction(passed[i], &(struct sigaction){ .sa_handler = pass_on, .sa_flags = SA_RESTART },
				  NULL);
	signal(SIGCHLD, SIG_DFL);
	pid_t pid = 0;
	failure = failure ? failure :
			    posix_spawn(&pid, "/proc/self/exe", &actions, NULL, (char *const *)words->items, environ);
	posix_spawn_file_actions_destroy(&actions);
	recorder_pid = pid;
	int status = 0;
	while (!failure && waitpid(pid, &status, 0) < 0)
		failure = errno == EINTR ? 0 : errno;
	recorder_pid = 0;
	for (size_t i = 0; i < REEL_COUNT(passed); i++)
		sigaction(passed[i], &before[i], NULL);
	if (failure)
		return reel_error_system(failure, "cannot run the recorder");
	live->status = WIFSIGNALED(status) ? SIGNAL_STATUS_BASE + WTERMSIG(status) : WEXITSTATUS(status);
	if (!is_new_file(live->path, &old) || (live->pids && live->status))
		return reel_error_new(REEL_ERR_UNSUPPORTED, "nothing was recorded, so there is nothing to explain");
	return NULL;
}

struct reel_error *reel_live_recording_make(struct reel_live_recording *live)
{
	REEL_TRY(choose_path(live));
	char duration[32];
	snprintf(duration, sizeof duration,
		 "%llu"
		 "ns",
		 (unsigned long long)live->duration);
	const char *const start[] = { program_invocation_name, "record", "--explain", "--quiet", "-o", live->path };
	const char *const attach[] = { "-p", live->pids, "--duration", duration };
	__attribute__((cleanup(reel_vec_auto_free))) struct reel_words_list words = { 0 };
	for (size_t i = 0; i < REEL_COUNT(start); i++)
		REEL_TRY(reel_option_list(&words, start[i]));
	for (size_t i = 0; i < live->more_words; i++)
		REEL_TRY(reel_option_list(&words, live->more[i]));
	for (size_t i = 0; live->pids && i < REEL_COUNT(attach); i++)
		REEL_TRY(reel_option_list(&words, attach[i]));
	if (!live->pids)
		REEL_TRY(reel_option_list(&words, "--"));
	for (size_t i = 0; i < live->command_words; i++)
		REEL_TRY(reel_option_list(&words, live->command[i]));
	REEL_TRY_ALLOC(reel_vec_push(&words, NULL));
	return run_recorder(live, &words);
}

void reel_live_recording_release(struct reel_live_recording *live)
{
	if (live->folder)
		reel_error_free(reel_folder_remove(AT_FDCWD, live->folder));
	free(live->folder);
	free(live->path);
}
