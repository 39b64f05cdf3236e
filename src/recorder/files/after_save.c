#include "recorder/files/after_save.h"

#include <errno.h>
#include <fcntl.h>

#include "os/folder.h"
#include "os/shell.h"

#define LONGEST_AGE_CHECK REEL_SECONDS(60)
#define SHORTEST_AGE_CHECK REEL_MS(100)

enum {
	MAX_WAITING = 64, // Files that wait for a hook escape the retention rules, so they must not pile up.
	MAX_VARIABLES = 32,
};

static void prune(void *context)
{
	struct reel_after_save *after_save = context;
	reel_status_report(after_save->status,
			   reel_retention_prune(after_save->retention, &after_save->settings->retention));
}

static void prune_as_asked(struct reel_work *work)
{
	struct reel_after_save *after_save = REEL_CONTAINER(work, struct reel_after_save, pruning);
	atomic_store(&after_save->is_pruning_due, false);
	prune(after_save);
}

void reel_after_save_prune(struct reel_after_save *after_save)
{
	if (!atomic_exchange(&after_save->is_pruning_due, true))
		reel_work_queue_post(&after_save->janitor.queue, &after_save->pruning);
}

struct reel_error *reel_after_save_start(struct reel_after_save *after_save)
{
	uint64_t max_age = after_save->settings->retention.max_age;
	after_save->pruning.run = prune_as_asked;
	after_save->janitor.idle = max_age ? prune : NULL;
	after_save->janitor.context = after_save;
	after_save->janitor.patience = REEL_MAX(SHORTEST_AGE_CHECK, REEL_MIN(max_age / 8, LONGEST_AGE_CHECK));
	REEL_TRY(reel_worker_start(&after_save->finisher, "reel-finish"));
	REEL_TRY(reel_worker_start(&after_save->janitor, "reel-janitor"));
	if (after_save->settings->keep_if)
		REEL_TRY(reel_worker_start(&after_save->keep_if.worker, "reel-keep-if"));
	reel_after_save_prune(after_save);
	return NULL;
}

struct reel_delivery *reel_delivery_new(struct reel_after_save *after_save, enum reel_saved_kind kind)
{
	struct reel_delivery *delivery = calloc(1, sizeof *delivery);
	if (delivery) {
		delivery->after_save = after_save;
		delivery->saved.kind = kind;
		delivery->hold = -1;
		atomic_fetch_add(&after_save->unannounced, 1);
	}
	return delivery;
}

static void delivery_free(struct reel_delivery *delivery)
{
	free(delivery->path);
	reel_error_free(delivery->error);
	reel_usage_release(&delivery->usage);
	reel_vec_release(&delivery->waiters);
	REEL_EACH(run, &delivery->runs)
		reel_buffer_release(&run->variables);
	reel_vec_release(&delivery->runs);
	free(delivery);
}

/* The steps, from the last to the first */

static void finish(struct reel_work *work)
{
	struct reel_delivery *delivery = REEL_CONTAINER(work, struct reel_delivery, work);
	reel_auto_close(&delivery->hold);
	if (delivery->is_retained)
		prune(delivery->after_save);
	delivery_free(delivery);
}

static void pass_to_janitor(struct reel_delivery *delivery)
{
	delivery->work.run = finish;
	reel_work_queue_post(&delivery->after_save->janitor.queue, &delivery->work);
}

/** False if too many files are waiting. `step` must count the file off. */
static bool pass_to_runner(struct reel_hook_runner *runner, struct reel_delivery *delivery,
			   void (*step)(struct reel_work *))
{
	if (atomic_fetch_add(&runner->waiting, 1) > MAX_WAITING) {
		atomic_fetch_sub(&runner->waiting, 1);
		return false;
	}
	delivery->work.run = step;
	reel_work_queue_post(&runner->worker.queue, &delivery->work);
	return true;
}

static struct reel_error *ask_keep_if(const struct reel_recorder_settings *settings, const char *path)
{
	int status;
	struct reel_error *error = reel_shell_run(settings->keep_if, path, NULL, settings->hook_timeout, &status);
	reel_retention_mark_hook_files(path);
	if (error)
		return reel_error_remedy(reel_error_context(error, "--keep-if"), "%s is kept", path);
	if (!status)
		return NULL;
	REEL_TRY(reel_retention_remove(path));
	reel_note(settings->observer, "deleted %s, since --keep-if gave status %d", path, status);
	return NULL;
}

static void run_keep_if(struct reel_work *work)
{
	struct reel_delivery *delivery = REEL_CONTAINER(work, struct reel_delivery, work);
	struct reel_after_save *after_save = delivery->after_save;
	reel_status_report(after_save->status, ask_keep_if(after_save->settings, delivery->path));
	atomic_fetch_sub(&after_save->keep_if.waiting, 1);
	pass_to_janitor(delivery);
}

static void pass_to_keep_if(struct reel_delivery *delivery)
{
	struct reel_after_save *after_save = delivery->after_save;
	if (after_save->settings->keep_if && delivery->is_retained) {
		if (pass_to_runner(&after_save->keep_if, delivery, run_keep_if))
			return;
		reel_status_report(after_save->status,
				   reel_error_new(REEL_ERR_LIMIT,
						  "--keep-if is more than %d files behind, so %s is kept unseen",
						  MAX_WAITING, delivery->path));
	}
	pass_to_janitor(delivery);
}

static struct reel_error *run_command(const struct reel_hook_run *run, const char *path, uint64_t timeout)
{
	const char *variables[MAX_VARIABLES + 1] = { NULL }, *text = (const char *)run->variables.data;
	for (size_t i = 0, at = 0; i < MAX_VARIABLES && at < run->variables.size; at += strlen(text + at) + 1)
		variables[i++] = text + at;
	int status = 0;
	struct reel_error *error = reel_buffer_check(&run->variables);
	error = error ?: reel_shell_run(run->hook->command, path, variables, timeout, &status);
	reel_retention_mark_hook_files(path);
	if (!error && status)
		error = reel_error_new(REEL_ERR_SYSTEM, "it exited with status %d", status);
	return error ? reel_error_context(error, "--on-snapshot for %s", path) : NULL;
}

struct reel_error *reel_hook_run(struct reel_hook_run *run, const char *path, uint64_t timeout)
{
	struct reel_snapshot_hook *hook = run->hook;
	REEL_AUTO(reel_error) unprepared = hook->prepare ? hook->prepare(hook->context, path, &run->variables) : NULL;
	if (hook->prepare)
		reel_retention_mark_report(path);
	struct reel_error *error = hook->command ? run_command(run, path, timeout) : NULL;
	atomic_fetch_add(&hook->failures, error || unprepared);
	return error ?: REEL_TAKE(unprepared);
}

static void run_on_snapshot(struct reel_work *work)
{
	struct reel_delivery *delivery = REEL_CONTAINER(work, struct reel_delivery, work);
	struct reel_after_save *after_save = delivery->after_save;
	REEL_EACH(run, &delivery->runs)
		reel_status_report(after_save->status,
				   reel_hook_run(run, delivery->path, after_save->settings->hook_timeout));
	atomic_fetch_sub(&after_save->on_snapshot.waiting, 1);
	pass_to_keep_if(delivery);
}

static void pass_to_on_snapshot(struct reel_delivery *delivery)
{
	struct reel_after_save *after_save = delivery->after_save;
	if (delivery->runs.count) {
		if (pass_to_runner(&after_save->on_snapshot, delivery, run_on_snapshot))
			return;
		atomic_fetch_add(&delivery->runs.items->hook->failures, delivery->runs.count);
		reel_status_report(
			after_save->status,
			reel_error_new(
				REEL_ERR_LIMIT,
				"--on-snapshot is not run for %s, as %d runs are waiting; use a longer --cooldown",
				delivery->path, MAX_WAITING));
	}
	pass_to_keep_if(delivery);
}

struct reel_error *reel_saved_add_run(const struct reel_saved *saved, struct reel_hook_run run)
{
	struct reel_delivery *delivery = REEL_CONTAINER(saved, struct reel_delivery, saved);
	struct reel_worker *worker = &delivery->after_save->on_snapshot.worker;
	struct reel_error *error = worker->is_started ? NULL : reel_worker_start(worker, "reel-hook");
	if (!error && reel_vec_push(&delivery->runs, run))
		return NULL;
	if (!worker->is_started)
		reel_worker_stop(worker);
	atomic_fetch_add(&run.hook->failures, 1);
	reel_buffer_release(&run.variables);
	return error ?: reel_error_nomem();
}

static void announce(struct reel_work *work)
{
	struct reel_delivery *delivery = REEL_CONTAINER(work, struct reel_delivery, work);
	struct reel_after_save *after_save = delivery->after_save;
	struct reel_saved *saved = &delivery->saved;
	saved->error = delivery->error;
	saved->path = delivery->error ? NULL : delivery->path;

	struct reel_recorder_status *status = reel_status_lock(after_save->status);
	status->snapshots += saved->kind == REEL_SAVED_SNAPSHOT && !saved->error;
	status->snapshots_failed += saved->kind == REEL_SAVED_SNAPSHOT && saved->error;
	status->rotations += saved->kind == REEL_SAVED_ROTATED && !saved->error;
	status->bytes_written += saved->error ? 0 : saved->bytes;
	reel_status_unlock(after_save->status);
	REEL_EACH(waiter, &delivery->waiters)
		waiter->done(waiter->context, saved);
	after_save->announce(after_save->context, saved);
	atomic_fetch_sub(&after_save->unannounced, 1);

	if (delivery->error && saved->kind == REEL_SAVED_FINAL)
		reel_status_fail(after_save->status, REEL_TAKE(delivery->error));
	reel_status_report(after_save->status, REEL_TAKE(delivery->error));
	pass_to_on_snapshot(delivery);
}

static struct reel_error *sync_file(const char *path)
{
	REEL_AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0)
		return reel_error_system(errno, "cannot open %s", path);
	REEL_TRY(reel_folder_sync_content(fd, path));
	return reel_folder_sync_name(AT_FDCWD, path);
}

static void make_durable(struct reel_work *work)
{
	struct reel_delivery *delivery = REEL_CONTAINER(work, struct reel_delivery, work);
	struct reel_after_save *after_save = delivery->after_save;
	if (delivery->needs_sync)
		delivery->error = sync_file(delivery->path);
	if (after_save->keeper && !delivery->error && !delivery->saved.is_stream &&
	    !after_save->settings->no_buildid_cache)
		reel_keeper_save(after_save->keeper, delivery->path, after_save->meta, &delivery->usage);
	work->run = announce;
	reel_work_queue_post(after_save->recorder, work);
}

void reel_delivery_send(struct reel_delivery *delivery)
{
	struct reel_after_save *after_save = delivery->after_save;
	// A failure goes straight back: the finisher may be waiting for the very disk that caused it.
	delivery->work.run = delivery->error ? announce : make_durable;
	reel_work_queue_post(delivery->error ? after_save->recorder : &after_save->finisher.queue, &delivery->work);
}

void reel_after_save_stop(struct reel_after_save *after_save)
{
	reel_worker_stop(&after_save->finisher);
	if (after_save->recorder)
		reel_work_queue_run(after_save->recorder);
	reel_worker_stop(&after_save->on_snapshot.worker);
	reel_worker_stop(&after_save->keep_if.worker);
	reel_worker_stop(&after_save->janitor);
}
