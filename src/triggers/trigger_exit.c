/*
 * Rules about a process that fails: the launched command, the attached processes, a pid, or all of one name. The kernel
 * tells us how it ended, and its last EXIT record tells when. A recorder that was held up learns both much later.
 */
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <poll.h>
#include <sys/wait.h>

#include "base/ranges.h"
#include "capture/command.h"
#include "format/task_records.h"
#include "triggers/trigger_sensor.h"
#include "triggers/trigger_watchlist.h"

enum { MAX_COMM = 15 };

struct death {
	uint32_t pid;
	int wait_status;
	uint64_t noticed;   // When we learnt the status; 0 if so far only threads have exited.
	uint64_t last_exit; // Of its latest EXIT record; or 0.
};

struct watch {
	struct reel_sensor *sensor; // Borrowed.
	const char *name;	    // Borrowed; a pattern, or NULL if the processes are known from the start.
	struct reel_watchlist list;
	REEL_VEC(struct death) deaths; // Those that have not fired yet.
	bool is_for_command, has_complained;
};

static void free_watch(void *state)
{
	struct watch *watch = state;
	reel_watchlist_release(&watch->list);
	reel_vec_release(&watch->deaths);
	free(watch);
}

static void fire(struct watch *watch, uint32_t pid, int wait_status, uint64_t time)
{
	struct reel_recorder *recorder = watch->sensor->scope->recorder;
	if (!wait_status || !reel_sensor_fire(watch->sensor, time))
		return;
	struct reel_firing firing = reel_sensor_firing(watch->sensor, time);
	firing.cause.pid = firing.cause.tid = pid;
	if (wait_status == REEL_STATUS_UNKNOWN) {
		firing.cause.detail = "it ended, but this kernel did not tell how";
	} else {
		struct reel_task task;
		reel_tasks_find(reel_recorder_tasks(recorder), pid, pid, REEL_KEY_LAST, &task);
		// A command can end before the record of its name has been read.
		firing.cause.detail = task.comm && strcmp(task.comm, REEL_HELD_NAME) != 0 ? task.comm : NULL;
		firing.cause.unit = WIFSIGNALED(wait_status) ? REEL_UNIT_SIGNAL : REEL_UNIT_STATUS;
		firing.cause.value = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
	}
	reel_sensor_save(watch->sensor, &firing);
}

/** Finds or adds the process's entry. NULL when memory runs out. */
static struct death *death_of(struct watch *watch, uint32_t pid)
{
	REEL_EACH(death, &watch->deaths)
		if (death->pid == pid)
			return death;
	return reel_vec_push(&watch->deaths, (struct death){ .pid = pid }) ? reel_vec_last(&watch->deaths) : NULL;
}

static struct reel_error *notice(struct watch *watch, uint32_t pid, int wait_status)
{
	struct death *death = death_of(watch, pid);
	REEL_TRY_ALLOC(death);
	death->wait_status = wait_status;
	death->noticed = reel_recorder_now(watch->sensor->scope->recorder);
	return NULL;
}

static bool has_living_thread(const struct watch *watch, uint32_t pid)
{
	struct reel_task task;
	for (size_t at = 0; reel_tasks_next(reel_recorder_tasks(watch->sensor->scope->recorder), &at, &task);)
		if (task.pid == pid && !task.exited)
			return true;
	return false;
}

static const struct reel_watched_process *find_watched(const struct watch *watch, uint32_t pid)
{
	REEL_EACH(process, &watch->list.processes)
		if (process->pid == pid)
			return process;
	return NULL;
}

static bool is_watched(const struct watch *watch, uint32_t pid)
{
	return watch->is_for_command ? pid == watch->sensor->scope->command_pid : find_watched(watch, pid) != NULL;
}

/** Fires for each process whose last EXIT record has been read, or that turns out to have none. */
static void fire_for_deaths(struct watch *watch, uint64_t watermark)
{
	size_t kept = 0;
	REEL_EACH(death, &watch->deaths) {
		bool has_exit = death->noticed && death->last_exit && !has_living_thread(watch, death->pid);
		if (has_exit || (death->noticed && watermark >= death->noticed))
			fire(watch, death->pid, death->wait_status, has_exit ? death->last_exit : death->noticed);
		else if (death->noticed || is_watched(watch, death->pid))
			watch->deaths.items[kept++] = *death;
	}
	watch->deaths.count = kept;
}

static struct reel_error *note_exit(struct watch *watch, const struct reel_record *record)
{
	struct reel_fork_record exit;
	if (record->type != REEL_RECORD_EXIT || !reel_fork_decode(record, &exit))
		return NULL;
	bool is_wanted = is_watched(watch, exit.pid);
	REEL_EACH(death, &watch->deaths)
		is_wanted |= death->pid == exit.pid;
	if (!is_wanted)
		return NULL;
	struct death *death = death_of(watch, exit.pid);
	REEL_TRY_ALLOC(death);
	death->last_exit = record->key.time;
	return NULL;
}

static struct reel_error *on_command_exit(void *context, int wait_status)
{
	struct watch *watch = context;
	return notice(watch, watch->sensor->scope->command_pid, wait_status);
}

/* Processes that are not ours */

static void forget(struct watch *watch, size_t index)
{
	if (watch->list.processes.items[index].pidfd >= 0)
		reel_recorder_unwatch(watch->sensor->scope->recorder, watch->list.processes.items[index].pidfd);
	reel_watchlist_remove(&watch->list, index);
}

/** Looks at the process with that pidfd, or for -1, at all that have none. */
static struct reel_error *on_ready(void *context, int pidfd, short revents)
{
	(void)revents;
	struct watch *watch = context;
	for (size_t i = watch->list.processes.count; i--;) {
		const struct reel_watched_process *process = &watch->list.processes.items[i];
		int wait_status;
		if (process->pidfd == pidfd && reel_watched_process_has_ended(process, &wait_status)) {
			REEL_TRY(notice(watch, process->pid, wait_status));
			forget(watch, i);
		}
	}
	return NULL;
}

static struct reel_error *on_tick(void *context, uint64_t watermark)
{
	struct watch *watch = context;
	REEL_TRY(on_ready(watch, -1, 0));
	// The records can be ahead of the poll, and the window is trimmed right after this.
	for (size_t i = 0; i < watch->deaths.count; i++) {
		const struct reel_watched_process *process = find_watched(watch, watch->deaths.items[i].pid);
		if (process && process->pidfd >= 0)
			REEL_TRY(on_ready(watch, process->pidfd, 0));
	}
	fire_for_deaths(watch, watermark);
	return NULL;
}

static struct reel_error *add(struct watch *watch, uint32_t pid)
{
	struct reel_watched_process *added;
	REEL_TRY(reel_watchlist_add(&watch->list, pid, &added));
	if (!added || added->pidfd < 0)
		return NULL;
	return reel_recorder_watch(watch->sensor->scope->recorder, added->pidfd, POLLIN, on_ready, watch);
}

static struct reel_error *add_pids(struct watch *watch, const char *list)
{
	REEL_LOCAL(reel_ranges) pids = { 0 };
	REEL_TRY(reel_ranges_parse(&pids, list, INT_MAX));
	REEL_EACH(range, &pids.ranges)
		for (uint32_t pid = range->first; pid <= range->last; pid++)
			REEL_TRY(add(watch, pid));
	return NULL;
}

/* By name */

static void add_if_named(struct watch *watch, uint32_t pid, const char *comm)
{
	// The kernel cuts long names.
	if (!comm ||
	    (fnmatch(watch->name, comm, 0) && (strlen(comm) < MAX_COMM || strncmp(watch->name, comm, MAX_COMM) != 0)))
		return;
	REEL_AUTO(reel_error) error = add(watch, pid);
	if (error && error->errnum != ESRCH && !watch->has_complained) {
		watch->has_complained = true;
		reel_recorder_report(watch->sensor->scope->recorder,
				     reel_error_context(REEL_TAKE(error), "trigger '%s'", watch->sensor->rule->text));
	}
}

static void follow_names(struct watch *watch, const struct reel_record *record)
{
	struct reel_comm_record comm;
	struct reel_fork_record fork;
	if (record->type == REEL_RECORD_COMM && reel_comm_decode(record, &comm) && comm.pid == comm.tid) {
		// A child that goes on to run another program was never the one that is meant.
		for (size_t i = watch->list.processes.count; i--;)
			if (watch->list.processes.items[i].pid == comm.pid && comm.misc & REEL_MISC_COMM_EXEC)
				forget(watch, i);
		add_if_named(watch, comm.pid, comm.name);
	} else if (record->type == REEL_RECORD_FORK && reel_fork_decode(record, &fork) && fork.pid == fork.tid &&
		   !(fork.misc & REEL_MISC_FORK_NO_MAPS)) {
		struct reel_task parent;
		reel_tasks_find(reel_recorder_tasks(watch->sensor->scope->recorder), fork.parent_pid, fork.parent_tid,
				record->key, &parent);
		add_if_named(watch, fork.pid, parent.comm);
	}
}

static struct reel_error *on_stage(void *context, struct reel_batch *batch)
{
	struct watch *watch = context;
	REEL_EACH(record, &batch->records) {
		REEL_TRY(note_exit(watch, record));
		if (watch->name)
			follow_names(watch, record);
	}
	// The recorder stops when its target has gone, possibly before it has polled for us.
	for (size_t i = batch->is_last ? watch->list.processes.count : 0; i--;)
		if (i < watch->list.processes.count)
			REEL_TRY(on_ready(watch, watch->list.processes.items[i].pidfd, 0));
	if (batch->is_last)
		fire_for_deaths(watch, UINT64_MAX);
	return NULL;
}

static struct reel_error *on_start(void *context)
{
	struct watch *watch = context;
	struct reel_task task;
	for (size_t at = 0;
	     watch->name && reel_tasks_next(reel_recorder_tasks(watch->sensor->scope->recorder), &at, &task);)
		if (task.pid == task.tid && !task.exited)
			add_if_named(watch, task.pid, task.comm);
	return NULL;
}

struct reel_error *reel_sensor_watch_exits(struct reel_sensor *sensor)
{
	struct watch *watch = calloc(1, sizeof *watch);
	REEL_TRY_ALLOC(watch);
	watch->sensor = sensor;
	sensor->state = watch;
	sensor->free_state = free_watch;

	struct reel_recorder_hook hook = {
		.context = watch, .stage = on_stage, .tasks_only = true, .tick = on_tick, .started = on_start
	};
	const char *subject = sensor->rule->subject ? sensor->rule->subject : sensor->scope->pids;
	if (subject && !subject[strspn(subject, "0123456789, ")])
		REEL_TRY(add_pids(watch, subject));
	else if (subject)
		watch->name = subject;
	else if (sensor->scope->command_pid)
		hook.exited = on_command_exit;
	else
		return reel_error_new(REEL_ERR_USAGE, "there is no command and no -p; write exit(PID) or exit(NAME)");
	watch->is_for_command = !subject;
	return reel_recorder_add_hook(sensor->scope->recorder, &hook);
}
