/*
 * One load is under way at a time, and takes whatever the window has that is not stowed yet. So a slow or full disk
 * queues nothing: the chunks stay in the window as they are, and the spool catches up later.
 */
#include "recorder/window/stow.h"

#include "recorder/window/spool.h"
#include "recorder/window/spool_writer.h"

#define RETRY_INTERVAL REEL_SECONDS(1)
#define MIN_STATE_INTERVAL REEL_SECONDS(1)

enum { STATES_PER_WINDOW = 8 };

struct reel_stow {
	const struct reel_depot *depot; // Borrowed.
	struct reel_window *window;	// Borrowed.
	struct reel_worker worker;
	atomic_bool is_busy;
	uint64_t next_number; // Of the first chunk that is not stowed.
	uint64_t state_tail, bytes_since_state, retry_time;
	bool needs_state;

	/* The worker's while it is busy. */
	struct reel_errand errand;
	struct reel_spool_load load;
	bool has_failed;
	ZSTD_CCtx *encoder;		 // Owned; or NULL.
	struct reel_spool_writer *spool; // Owned; or NULL.
	struct reel_buffer scratch;
};

static struct reel_error *compress(struct reel_stow *stow, struct reel_chunk **slot)
{
	struct reel_chunk model = { .summary = (*slot)->summary, .is_compressed = true, .account = (*slot)->account };
	// Task chunks stay plain, since the recorder's thread reads them as they expire.
	if (model.summary.is_tasks || (*slot)->is_compressed)
		return NULL;
	size_t room = ZSTD_compressBound(model.summary.size);
	uint8_t *bytes = reel_buffer_room(&stow->scratch, room);
	REEL_TRY_ALLOC(bytes);
	size_t size = ZSTD_compressCCtx(stow->encoder, bytes, room, (*slot)->data, model.summary.size,
					(int)stow->depot->settings->compression);
	if (ZSTD_isError(size))
		return reel_error_new(REEL_ERR_SYSTEM, "cannot compress the window: %s", ZSTD_getErrorName(size));
	model.data = bytes;
	model.stored_size = (uint32_t)size;
	struct reel_chunk *chunk = reel_chunk_new(&model);
	REEL_TRY_ALLOC(chunk);
	reel_chunk_free(*slot);
	*slot = chunk;
	return NULL;
}

static struct reel_error *stow_load(struct reel_stow *stow)
{
	REEL_EACH(chunk, &stow->load.chunks)
		if (stow->encoder)
			REEL_TRY(compress(stow, chunk));
	struct reel_error *error = stow->spool ? reel_spool_writer_add(stow->spool, &stow->load) : NULL;
	return error ? reel_error_remedy(error, "the window is kept in memory until the spool works again") : NULL;
}

static void work(struct reel_errand *errand)
{
	struct reel_stow *stow = REEL_CONTAINER(errand, struct reel_stow, errand);
	struct reel_error *error = stow_load(stow);
	stow->has_failed = error;
	reel_ledger_report(stow->depot->ledger, error);
	bool is_worth_a_wake = stow->load.chunks.count;
	atomic_store(&stow->is_busy, false);
	if (is_worth_a_wake)
		reel_mailbox_wake(stow->depot->outbox->recorder);
}

static void collect(struct reel_stow *stow)
{
	struct reel_spool_load *load = &stow->load;
	for (size_t at = 0; at < load->chunks.count; at++) {
		reel_window_replace(stow->window, load->first_number + at, load->chunks.items[at]);
		stow->bytes_since_state += reel_chunk_cost(load->chunks.items[at]);
	}
	if (stow->has_failed)
		stow->retry_time = reel_clock_now(CLOCK_MONOTONIC) + RETRY_INTERVAL;
	else
		stow->next_number = REEL_MAX(stow->next_number, load->first_number + load->chunks.count);
	stow->needs_state |= stow->has_failed;
	stow->has_failed = false;
	reel_chunks_clear(&load->chunks);
	reel_buffer_release(&load->state);
}

/** Only a newer state lets old segments go. One is also due when the window has dropped what the spool never got. */
static bool wants_state(const struct reel_stow *stow)
{
	const struct reel_recorder_settings *settings = stow->depot->settings;
	uint64_t moved = stow->window->tail - stow->state_tail;
	return stow->needs_state || stow->next_number < stow->window->first_number ||
	       moved >= REEL_MAX(settings->window / STATES_PER_WINDOW, MIN_STATE_INTERVAL) ||
	       (moved && stow->bytes_since_state >= settings->budget / STATES_PER_WINDOW);
}

struct reel_error *reel_stow_advance(struct reel_stow *stow, struct reel_range coverage, bool is_shortened)
{
	if (atomic_load(&stow->is_busy))
		return NULL;
	collect(stow);
	struct reel_spool_load *load = &stow->load;
	const struct reel_window *window = stow->window;
	bool has_news = stow->next_number < reel_window_end_number(window) ||
			(stow->spool && coverage.end != load->coverage.end);
	if (!has_news || reel_clock_now(CLOCK_MONOTONIC) < stow->retry_time)
		return NULL;

	load->has_state = stow->spool && wants_state(stow);
	if (load->has_state) {
		REEL_TRY(reel_window_state(window, &load->state));
		load->state_number = window->first_number;
		load->state_tail = stow->state_tail = window->tail;
		stow->bytes_since_state = 0;
		stow->needs_state = false;
	}
	load->coverage = coverage;
	load->is_shortened = is_shortened;
	load->first_number = REEL_MAX(stow->next_number, window->first_number);
	for (uint64_t number = load->first_number; number < reel_window_end_number(window); number++)
		REEL_TRY(reel_chunks_add(&load->chunks, reel_window_chunk(window, number)));
	atomic_store(&stow->is_busy, true);
	reel_mailbox_post(&stow->worker.mailbox, &stow->errand);
	return NULL;
}

/** The window of a recorder that was killed is the very one that somebody will ask for. */
static struct reel_error *rescue(const struct reel_depot *depot)
{
	const struct reel_recorder_settings *settings = depot->settings;
	if (!reel_spool_exists(settings->spool))
		return NULL;
	struct reel_spool_recovery recovery = {
		.output = settings->output,
		.writer = reel_depot_writer_options(depot),
		.shelf = depot->shelf,
	};
	struct reel_error *error = reel_spool_recover(settings->spool, &recovery);
	if (error && error->code == REEL_ERR_CORRUPT) {
		reel_ledger_report(depot->ledger, reel_error_context(error, "the last run's window is lost"));
		return NULL;
	}
	if (error)
		return reel_error_remedy(reel_error_context(error, "cannot save the window that the last run left"),
					 "run 'perfreel repair %s', then empty that directory", settings->spool);
	reel_note(settings->observer, "saved the window that the last run left in %s", settings->spool);
	struct reel_delivery *delivery = reel_delivery_new(depot->outbox, REEL_SAVED_SNAPSHOT);
	if (!delivery) {
		free(recovery.path);
		return reel_error_nomem();
	}
	delivery->path = recovery.path;
	delivery->is_shelved = true;
	delivery->saved.range = recovery.range;
	delivery->saved.bytes = recovery.bytes;
	delivery->saved.samples = recovery.samples;
	reel_delivery_send(delivery);
	return NULL;
}

struct reel_error *reel_stow_new(const struct reel_depot *depot, struct reel_window *window, struct reel_stow **out)
{
	const struct reel_recorder_settings *settings = depot->settings;
	struct reel_stow *stow = *out = calloc(1, sizeof *stow);
	REEL_TRY_ALLOC(stow);
	stow->depot = depot;
	stow->window = window;
	stow->errand.run = work;
	stow->needs_state = true;
	if (settings->compression)
		REEL_TRY_ALLOC(stow->encoder = ZSTD_createCCtx());
	if (settings->spool) {
		REEL_TRY(reel_spool_writer_new(settings->spool, settings->budget, &stow->spool));
		REEL_TRY(rescue(depot));
		uint64_t length = settings->window == UINT64_MAX ? 0 : settings->window;
		REEL_TRY(reel_spool_writer_begin(stow->spool, depot->meta, depot->recorder, length));
	}
	return reel_worker_start(&stow->worker, "reel-stow");
}

void reel_stow_free(struct reel_stow *stow, bool keep_spool)
{
	if (!stow)
		return;
	reel_worker_stop(&stow->worker);
	reel_chunks_release(&stow->load.chunks);
	reel_buffer_release(&stow->load.state);
	reel_buffer_release(&stow->scratch);
	reel_spool_writer_free(stow->spool, keep_spool);
	ZSTD_freeCCtx(stow->encoder);
	free(stow);
}
