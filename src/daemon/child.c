#include "daemon/child.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/log.h"
#include "os/folder.h"
#include "os/path.h"
#include "recorder/files/after_save.h"
#include "recorder/files/retention.h"
#include "recorder/window/spool.h"
#include "triggers/trigger_hook.h"

#define COMMAND_FIFO "control"
#define REPLY_FIFO "ack"

enum { FOLDER_MODE = 0700, FIFO_MODE = 0600, PRIVATE_UMASK = 0077 };

/* The folder */

struct reel_error *reel_home_open(int base, const char *name, struct reel_home *home)
{
	char path[NAME_MAX];
	snprintf(path, sizeof path, REEL_HOME_PREFIX "%s", name);
	if (mkdirat(base, path, FOLDER_MODE) && errno != EEXIST)
		return reel_error_system(errno, "cannot create the folder %s", path);
	REEL_LOCAL(reel_home) opened = REEL_HOME_CLOSED;
	opened.folder = openat(base, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;
	if (opened.folder < 0 && errno != ENOTDIR && errno != ELOOP)
		return reel_error_system(errno, "cannot open the folder %s", path);
	if (opened.folder < 0 || fstat(opened.folder, &status) || status.st_uid != geteuid())
		return reel_error_new(REEL_ERR_UNSUPPORTED, "%s is a link, or not a folder of ours; remove it", path);
	if (fchmod(opened.folder, FOLDER_MODE))
		return reel_error_system(errno, "cannot make %s private", path);
	REEL_TRY(reel_log_open(opened.folder, &opened.log));
	REEL_TRY(reel_path_open_own(opened.folder, "lock", O_RDWR | O_CREAT, &opened.lock));
	reel_home_release(home);
	*home = (struct reel_home){ reel_take_fd(&opened.folder), reel_take_fd(&opened.log),
				    reel_take_fd(&opened.lock) };
	return NULL;
}

void reel_home_release(struct reel_home *home)
{
	reel_auto_close(&home->folder);
	reel_auto_close(&home->log);
	reel_auto_close(&home->lock);
	*home = REEL_HOME_CLOSED;
}

bool reel_lock_is_held(int fd, pid_t *holder)
{
	struct flock lock = { .l_type = F_WRLCK };
	if (fcntl(fd, F_GETLK, &lock) || lock.l_type == F_UNLCK)
		return false;
	*holder = REEL_MAX(lock.l_pid, 0);
	return true;
}

bool reel_lock_take(int fd)
{
	return !fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_WRLCK });
}

/* Inside the child */

void reel_close_all_but(int kept)
{
	REEL_LOCAL(reel_folder) listing = reel_folder_open(AT_FDCWD, "/proc/self/fd", 0);
	for (const char *name; (name = reel_folder_next(&listing, NULL));) {
		int fd = (int)strtol(name, NULL, 10);
		if (fd > STDERR_FILENO && fd != kept && fd != listing.fd)
			close(fd);
	}
}

static struct reel_error *enter_home(const struct reel_home *home, pid_t daemon)
{
	int nothing = open("/dev/null", O_RDONLY);
	if (nothing < 0 || dup2(nothing, STDIN_FILENO) < 0 || dup2(home->log, STDOUT_FILENO) < 0 ||
	    dup2(home->log, STDERR_FILENO) < 0 || fchdir(home->folder) || setsid() < 0 ||
	    prctl(PR_SET_PDEATHSIG, SIGTERM))
		return reel_error_system(errno, "cannot prepare the recorder's process");
	if (getppid() != daemon)
		return reel_error_new(REEL_ERR_CANCELLED, "the daemon has gone");
	umask(PRIVATE_UMASK);
	// The daemon's sockets would stay alive in a child that does not exec, and refuse the next daemon their names.
	reel_close_all_but(home->lock);
	if (fcntl(home->lock, F_SETFD, 0) || !reel_lock_take(home->lock))
		return reel_error_new(REEL_ERR_SYSTEM, "another recorder works in this folder");
	return NULL;
}

/** The recorder uses these paths as they are, so nobody else may be able to change what they lead to. */
static struct reel_error *check_place(const char *path, bool is_folder)
{
	REEL_AUTO_FREE char *copy = strdup(path);
	REEL_TRY_ALLOC(copy);
	for (char *end = copy + 1;; end++) {
		end += strcspn(end, "/");
		bool is_last = !*end;
		if (is_last && !is_folder)
			return NULL;
		*end = '\0';
		REEL_AUTO_CLOSE int folder = -1;
		REEL_TRY(reel_path_open_folder(AT_FDCWD, copy, FOLDER_MODE, &folder));
		REEL_TRY(reel_path_check_folder(folder, copy));
		if (is_last)
			return NULL;
		*end = '/';
	}
}

static struct reel_error *check_places(const struct reel_recorder_plan *plan)
{
	REEL_TRY(check_place(plan->output, false));
	struct stat status;
	// In a folder such as /tmp, anyone can have taken the name first.
	if (!lstat(plan->output, &status) && (S_ISLNK(status.st_mode) || status.st_uid != geteuid()))
		return reel_error_new(REEL_ERR_UNSUPPORTED, "%s is a link, or not ours; remove it", plan->output);
	return plan->spool ? check_place(plan->spool, true) : NULL;
}

static struct reel_error *stamp_earlier_output(const char *output, const struct reel_observer *observer)
{
	if (!reel_retention_is_ours(output, NULL))
		return NULL;
	REEL_AUTO(reel_retention) retention = reel_retention_new(output);
	REEL_TRY_ALLOC(retention);
	REEL_AUTO_FREE char *path = NULL;
	REEL_TRY(reel_retention_put(retention, reel_retention_rename, (void *)output, &path));
	reel_note(observer, "the last run's %s is now %s", output, path);
	return NULL;
}

static bool make_fifo(const char *name)
{
	unlink(name);
	return !mkfifo(name, FIFO_MODE);
}

static struct reel_error *record(const struct reel_recorder_config *recorder, const struct reel_observer *observer)
{
	REEL_TRY(check_places(&recorder->plan));
	REEL_TRY(stamp_earlier_output(recorder->plan.output, observer));
	REEL_LOCAL_VEC(const char *) words = { 0 };
	REEL_TRY_ALLOC(reel_vec_push(&words, "perfreel") && reel_vec_push(&words, "record") &&
		       reel_vec_push(&words, "--socket=" REEL_RECORDER_SOCKET));
	// As under perf daemon, for the scripts that were written for it.
	if (make_fifo(COMMAND_FIFO) && make_fifo(REPLY_FIFO))
		REEL_TRY_ALLOC(reel_vec_push(&words, "--control=fifo:" COMMAND_FIFO "," REPLY_FIFO));
	REEL_EACH(word, &recorder->arguments.words)
		REEL_TRY_ALLOC(reel_vec_push(&words, *word));
	REEL_TRY_ALLOC(reel_vec_push(&words, NULL));

	// By its name if it still has one, which gives the process its name too. After an upgrade, by what we are.
	char program[PATH_MAX] = "";
	if (readlink("/proc/self/exe", program, sizeof program - 1) > 0)
		execv(program, (char *const *)words.items);
	execv("/proc/self/exe", (char *const *)words.items);
	return reel_error_system(errno, "cannot run %s", program);
}

/** In a process and a group of its own, so that the next recorder need not wait for it. It inherits the file's hold. */
static struct reel_error *start_hook(const struct reel_recorder_config *recorder, const char *path,
				     const struct reel_observer *observer)
{
	const struct reel_recorder_plan *plan = &recorder->plan;
	pid_t child = fork();
	if (child < 0)
		return reel_error_system(errno, "cannot start --on-snapshot for %s", path);
	setpgid(child, 0);
	if (child)
		return NULL;
	struct reel_snapshot_hook hook = { .prepare = plan->explain,
					   .context = (void *)&recorder->arguments,
					   .command = plan->on_snapshot };
	struct reel_hook_run run = { .hook = &hook };
	reel_hook_describe_cause(NULL, &run.variables);
	struct reel_error *error = reel_hook_run(&run, path, plan->hook_timeout ?: REEL_DEFAULT_HOOK_TIMEOUT);
	if (error)
		reel_note(observer, "%s", error->message);
	_exit(error ? EXIT_FAILURE : EXIT_SUCCESS);
}

static struct reel_error *recover(const struct reel_recorder_config *recorder, const struct reel_observer *observer)
{
	const struct reel_recorder_plan *plan = &recorder->plan;
	REEL_TRY(check_places(plan));
	if (!reel_spool_exists(plan->spool))
		return NULL;
	REEL_AUTO(reel_retention) retention = reel_retention_new(plan->output);
	REEL_TRY_ALLOC(retention);
	struct reel_spool_recovery recovery = { .output = plan->output,
						.writer = { .zstd_level = plan->compression, .observer = observer },
						.retention = retention };
	struct reel_error *error = reel_spool_recover(plan->spool, &recovery);
	REEL_AUTO_FREE char *path = recovery.path;
	if (error)
		return reel_error_context(error, "cannot save the spooled window");
	reel_note(observer, "saved the spooled window as %s", path);
	REEL_TRY(reel_spool_discard(plan->spool));
	return plan->on_snapshot || plan->explain ? start_hook(recorder, path, observer) : NULL;
}

typedef struct reel_error *work_fn(const struct reel_recorder_config *recorder, const struct reel_observer *observer);

static struct reel_error *spawn(work_fn *work, const struct reel_home *home,
				const struct reel_recorder_config *recorder, const struct reel_observer *observer,
				pid_t *pid)
{
	pid_t daemon = getpid(), child = fork();
	if (child < 0)
		return reel_error_system(errno, "cannot start a process");
	if (child) {
		*pid = child;
		return NULL;
	}
	// The daemon's command takes its signals from a descriptor, so they are blocked.
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	struct reel_error *error = enter_home(home, daemon);
	if (error || (error = work(recorder, observer)))
		reel_note(observer, "%s", error->message);
	_exit(error ? EXIT_FAILURE : EXIT_SUCCESS);
}

struct reel_error *reel_spawn_recorder(const struct reel_home *home, const struct reel_recorder_config *recorder,
				       const struct reel_observer *observer, pid_t *pid)
{
	return spawn(record, home, recorder, observer, pid);
}

struct reel_error *reel_spawn_recovery(const struct reel_home *home, const struct reel_recorder_config *recorder,
				       const struct reel_observer *observer, pid_t *pid)
{
	return spawn(recover, home, recorder, observer, pid);
}

bool reel_spawned_reap(pid_t pid, int *wait_status)
{
	siginfo_t ended = { 0 };
	if (waitid(P_PID, (id_t)pid, &ended, WEXITED | WNOHANG | WNOWAIT) || !ended.si_pid)
		return false;
	// Until it is reaped, no other group can have this number. Otherwise a restart would run its command twice.
	kill(-pid, SIGTERM);
	return waitpid(pid, wait_status, 0) == pid;
}
