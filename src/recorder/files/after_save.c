#include "recorder/files/after_save.h"

#include "os/shell.h"

#define LONGEST_AGE_CHECK REEL_SECONDS(60)
#define SHORTEST_AGE_CHECK REEL_MS(100)

/** Files that wait for --keep-if escape the retention rules, so a slow hook must not let them pile up. */
enum { MAX_UNJUDGED = 64 };

static void prune(void *context)
{
	struct reel_after_save *after_save = context;
	reel_status_report(after_save->shared_status,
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
	reel_after_save_prune(after_save);
	return NULL;
}

struct reel_delivery *reel_delivery_new(struct reel_after_save *after_save, enum reel_saved_kind kind)
{
	struct reel_delivery *delivery = calloc(1, sizeof *delivery);
	if (delivery) {
		delivery->after_save = after_save;
		delivery->saved.kind = kind;
		atomic_fetch_add(&after_save->unannounced, 1);
	}
	return delivery;
}

static void delivery_free(struct reel_delivery *delivery)
{
	free(delivery->path);
	reel_error_free(delivery->error);
	reel_vec_release(&delivery->waiters);
	free(delivery);
}

static struct reel_error *ask_hook(struct reel_after_save *after_save, const char *path)
{
	const struct reel_recorder_settings *settings = after_save->settings;
	if (atomic_load(&after_save->unjudged) > MAX_UNJUDGED)
		return reel_error_new(REEL_ERR_LIMIT, "--keep-if is more than %d files behind, so %s is kept unseen",
				      MAX_UNJUDGED, path);
	int status;
	struct reel_error *error = reel_shell_run(settings->keep_if, path, NULL, settings->hook_timeout, &status);
	if (error)
		return reel_error_remedy(reel_error_context(error, "--keep-if"), "%s is kept", path);
	if (!status)
		return NULL;
	REEL_TRY(reel_retention_remove(path));
	reel_note(settings->observer, "deleted %s, since --keep-if gave status %d", path, status);
	return NULL;
}

static void judge(struct reel_work *work)
{
	struct reel_delivery *delivery = REEL_CONTAINER(work, struct reel_delivery, work);
	struct reel_after_save *after_save = delivery->after_save;
	if (after_save->settings->keep_if)
		reel_status_report(after_save->shared_status, ask_hook(after_save, delivery->path));
	reel_retention_release_file(after_save->retention, delivery->path);
	atomic_fetch_sub(&after_save->unjudged, 1);
	prune(after_save);
	delivery_free(delivery);
}

static void announce(struct reel_work *work)
{
	struct reel_delivery *delivery = REEL_CONTAINER(work, struct reel_delivery, work);
	struct reel_after_save *after_save = delivery->after_save;
	struct reel_saved *saved = &delivery->saved;
	saved->error = delivery->error;
	saved->path = delivery->error ? NULL : delivery->path;

	struct reel_recorder_status *status = reel_status_lock(after_save->shared_status);
	status->snapshots += saved->kind == REEL_SAVED_SNAPSHOT && !saved->error;
	status->snapshots_failed += saved->kind == REEL_SAVED_SNAPSHOT && saved->error;
	status->rotations += saved->kind == REEL_SAVED_ROTATED && !saved->error;
	status->bytes_written += saved->error ? 0 : saved->bytes;
	reel_status_unlock(after_save->shared_status);
	REEL_EACH(waiter, &delivery->waiters)
		waiter->done(waiter->context, saved);
	after_save->announce(after_save->context, saved);
	atomic_fetch_sub(&after_save->unannounced, 1);

	if (delivery->error && saved->kind == REEL_SAVED_FINAL)
		reel_status_fail(after_save->shared_status, REEL_TAKE(delivery->error));
	reel_status_report(after_save->shared_status, REEL_TAKE(delivery->error));
	if (!delivery->is_retained) {
		delivery_free(delivery);
		return;
	}
	atomic_fetch_add(&after_save->unjudged, 1);
	work->run = judge;
	reel_work_queue_post(&after_save->janitor.queue, work);
}

static void cache_binaries(struct reel_work *work)
{
	struct reel_delivery *delivery = REEL_CONTAINER(work, struct reel_delivery, work);
	struct reel_after_save *after_save = delivery->after_save;
	if (after_save->keeper && !delivery->error && !delivery->saved.is_stream &&
	    !after_save->settings->no_buildid_cache)
		reel_keeper_save(after_save->keeper, delivery->path);
	work->run = announce;
	reel_work_queue_post(after_save->recorder, work);
}

void reel_delivery_send(struct reel_delivery *delivery)
{
	struct reel_after_save *after_save = delivery->after_save;
	// A failure goes straight back: the finisher may be waiting for the very disk that caused it.
	delivery->work.run = delivery->error ? announce : cache_binaries;
	reel_work_queue_post(delivery->error ? after_save->recorder : &after_save->finisher.queue, &delivery->work);
}

void reel_after_save_stop(struct reel_after_save *after_save)
{
	reel_worker_stop(&after_save->finisher);
	if (after_save->recorder)
		reel_work_queue_run(after_save->recorder);
	reel_worker_stop(&after_save->janitor);
}
