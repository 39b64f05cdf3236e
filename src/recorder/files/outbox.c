#include "recorder/files/outbox.h"

#include "os/shell.h"

#define LONGEST_AGE_CHECK REEL_SECONDS(60)
#define SHORTEST_AGE_CHECK REEL_MS(100)

/** Files that wait for --keep-if escape the retention rules, so a slow hook must not let them pile up. */
enum { MAX_UNJUDGED = 64 };

static void prune(void *context)
{
	struct reel_outbox *outbox = context;
	reel_ledger_report(outbox->ledger, reel_shelf_prune(outbox->shelf, &outbox->settings->retention));
}

static void prune_as_asked(struct reel_errand *errand)
{
	struct reel_outbox *outbox = REEL_CONTAINER(errand, struct reel_outbox, pruning);
	atomic_store(&outbox->is_pruning_due, false);
	prune(outbox);
}

void reel_outbox_prune(struct reel_outbox *outbox)
{
	if (!atomic_exchange(&outbox->is_pruning_due, true))
		reel_mailbox_post(&outbox->janitor.mailbox, &outbox->pruning);
}

struct reel_error *reel_outbox_start(struct reel_outbox *outbox)
{
	uint64_t max_age = outbox->settings->retention.max_age;
	outbox->pruning.run = prune_as_asked;
	outbox->janitor.idle = max_age ? prune : NULL;
	outbox->janitor.context = outbox;
	outbox->janitor.patience = REEL_MAX(SHORTEST_AGE_CHECK, REEL_MIN(max_age / 8, LONGEST_AGE_CHECK));
	REEL_TRY(reel_worker_start(&outbox->finisher, "reel-finish"));
	REEL_TRY(reel_worker_start(&outbox->janitor, "reel-janitor"));
	reel_outbox_prune(outbox);
	return NULL;
}

struct reel_delivery *reel_delivery_new(struct reel_outbox *outbox, enum reel_saved_kind kind)
{
	struct reel_delivery *delivery = calloc(1, sizeof *delivery);
	if (delivery) {
		delivery->outbox = outbox;
		delivery->saved.kind = kind;
		atomic_fetch_add(&outbox->unannounced, 1);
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

static struct reel_error *ask_hook(struct reel_outbox *outbox, const char *path)
{
	const struct reel_recorder_settings *settings = outbox->settings;
	if (atomic_load(&outbox->unjudged) > MAX_UNJUDGED)
		return reel_error_new(REEL_ERR_LIMIT, "--keep-if is more than %d files behind, so %s is kept unseen",
				      MAX_UNJUDGED, path);
	int status;
	struct reel_error *error = reel_shell_run(settings->keep_if, path, NULL, settings->hook_timeout, &status);
	if (error)
		return reel_error_remedy(reel_error_context(error, "--keep-if"), "%s is kept", path);
	if (!status)
		return NULL;
	REEL_TRY(reel_shelf_remove(path));
	reel_note(settings->observer, "deleted %s, since --keep-if gave status %d", path, status);
	return NULL;
}

static void judge(struct reel_errand *errand)
{
	struct reel_delivery *delivery = REEL_CONTAINER(errand, struct reel_delivery, errand);
	struct reel_outbox *outbox = delivery->outbox;
	if (outbox->settings->keep_if)
		reel_ledger_report(outbox->ledger, ask_hook(outbox, delivery->path));
	reel_shelf_release_file(outbox->shelf, delivery->path);
	atomic_fetch_sub(&outbox->unjudged, 1);
	prune(outbox);
	delivery_free(delivery);
}

static void announce(struct reel_errand *errand)
{
	struct reel_delivery *delivery = REEL_CONTAINER(errand, struct reel_delivery, errand);
	struct reel_outbox *outbox = delivery->outbox;
	struct reel_saved *saved = &delivery->saved;
	saved->error = delivery->error;
	saved->path = delivery->error ? NULL : delivery->path;

	struct reel_recorder_status *status = reel_ledger_lock(outbox->ledger);
	status->snapshots += saved->kind == REEL_SAVED_SNAPSHOT && !saved->error;
	status->snapshots_failed += saved->kind == REEL_SAVED_SNAPSHOT && saved->error;
	status->rotations += saved->kind == REEL_SAVED_ROTATED && !saved->error;
	status->bytes_written += saved->error ? 0 : saved->bytes;
	reel_ledger_unlock(outbox->ledger);
	REEL_EACH(waiter, &delivery->waiters)
		waiter->done(waiter->context, saved);
	outbox->announce(outbox->context, saved);
	atomic_fetch_sub(&outbox->unannounced, 1);

	if (delivery->error && saved->kind == REEL_SAVED_FINAL)
		reel_ledger_fail(outbox->ledger, REEL_TAKE(delivery->error));
	reel_ledger_report(outbox->ledger, REEL_TAKE(delivery->error));
	if (!delivery->is_shelved) {
		delivery_free(delivery);
		return;
	}
	atomic_fetch_add(&outbox->unjudged, 1);
	errand->run = judge;
	reel_mailbox_post(&outbox->janitor.mailbox, errand);
}

static void cache_binaries(struct reel_errand *errand)
{
	struct reel_delivery *delivery = REEL_CONTAINER(errand, struct reel_delivery, errand);
	struct reel_outbox *outbox = delivery->outbox;
	if (outbox->keeper && !delivery->error && !delivery->saved.is_stream && !outbox->settings->no_buildid_cache)
		reel_keeper_save(outbox->keeper, delivery->path);
	errand->run = announce;
	reel_mailbox_post(outbox->recorder, errand);
}

void reel_delivery_send(struct reel_delivery *delivery)
{
	struct reel_outbox *outbox = delivery->outbox;
	// A failure goes straight back: the finisher may be waiting for the very disk that caused it.
	delivery->errand.run = delivery->error ? announce : cache_binaries;
	reel_mailbox_post(delivery->error ? outbox->recorder : &outbox->finisher.mailbox, &delivery->errand);
}

void reel_outbox_stop(struct reel_outbox *outbox)
{
	reel_worker_stop(&outbox->finisher);
	if (outbox->recorder)
		reel_mailbox_run(outbox->recorder);
	reel_worker_stop(&outbox->janitor);
}
