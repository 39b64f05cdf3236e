/*
 * The thread works on one load at a time, which is all the chunks that the window has gained since the last. So a slow
 * or full disk queues nothing: the chunks stay in the window as they are, and the spool catches up later.
 */
#include "recorder/window/compact.h"

#include "recorder/window/spool.h"
#include "recorder/window/spool_writer.h"

#define RETRY_INTERVAL REEL_SECONDS(1)
#define MIN_STATE_INTERVAL REEL_SECONDS(1)
#define MAX_EDGE_INTERVAL REEL_SECONDS(1)
#define EDGE_BYTES_PER_SECOND REEL_MIB(1)

enum {
	STATES_PER_WINDOW = 8,
	BACKLOG_SHARE = 8, // The thread is behind if an eighth of the budget waits for it.
	FASTEST_LEVEL = 1,
};

struct encoder {
	ZSTD_CCtx *context; // Owned; or NULL without compression.
	int level;
	struct reel_buffer scratch;
};

struct reel_compactor {
	const struct reel_sink_context *sink_context; // Borrowed.
	struct reel_window *window;		      // Borrowed.
	struct reel_worker worker;
	atomic_bool is_busy;
	uint64_t next_number; // Of the first chunk that is not compacted.
	uint64_t state_tail, bytes_since_state, retry_time, next_edge;
	bool needs_state;
	struct encoder own_encoder; // For catching up.

	/* The worker's while it is busy. */
	struct reel_work work;
	struct reel_spool_load load;
	bool has_failed;
	struct encoder encoder;
	struct reel_spool_writer *spool; // Owned; or NULL.
};

/** Task chunks stay plain, since the recorder's thread reads them as they expire. */
static bool is_to_be_compressed(const struct reel_chunk *chunk)
{
	return !chunk->summary.is_tasks && !chunk->is_compressed;
}

static struct reel_error *compress(struct encoder *encoder, struct reel_chunk **slot)
{
	struct reel_chunk model = { .summary = (*slot)->summary, .is_compressed = true, .account = (*slot)->account };
	if (!is_to_be_compressed(*slot))
		return NULL;
	size_t room = ZSTD_compressBound(model.summary.size);
	uint8_t *bytes = reel_buffer_room(&encoder->scratch, room);
	REEL_TRY_ALLOC(bytes);
	size_t size =
		ZSTD_compressCCtx(encoder->context, bytes, room, (*slot)->data, model.summary.size, encoder->level);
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

static struct reel_error *compactor_load(struct reel_compactor *compactor)
{
	REEL_EACH(chunk, &compactor->load.chunks)
		if (compactor->encoder.context)
			REEL_TRY(compress(&compactor->encoder, chunk));
	struct reel_error *error = compactor->spool ? reel_spool_writer_add(compactor->spool, &compactor->load) : NULL;
	return error ? reel_error_remedy(error, "the window is kept in memory until the spool works again") : NULL;
}

static void work(struct reel_work *work)
{
	struct reel_compactor *compactor = REEL_CONTAINER(work, struct reel_compactor, work);
	struct reel_error *error = compactor_load(compactor);
	compactor->has_failed = error;
	reel_status_report(compactor->sink_context->status, error);
	bool is_worth_a_wake = compactor->load.chunks.count;
	atomic_store(&compactor->is_busy, false);
	if (is_worth_a_wake)
		reel_work_queue_wake(compactor->sink_context->after_save->recorder);
}

static void collect(struct reel_compactor *compactor)
{
	struct reel_spool_load *load = &compactor->load;
	for (size_t at = 0; at < load->chunks.count; at++) {
		reel_window_replace(compactor->window, load->first_number + at, load->chunks.items[at]);
		compactor->bytes_since_state += reel_chunk_cost(load->chunks.items[at]);
	}
	if (compactor->has_failed)
		compactor->retry_time = reel_clock_now(CLOCK_MONOTONIC) + RETRY_INTERVAL;
	else
		compactor->next_number = REEL_MAX(compactor->next_number, load->first_number + load->chunks.count);
	compactor->needs_state |= compactor->has_failed;
	compactor->has_failed = false;
	reel_chunks_clear(&load->chunks);
	reel_buffer_release(&load->state);
}

/**
 * Whether the next load should replace the spool's task state. Old segments can be deleted only after that. It is also
 * needed if the window has dropped chunks that the spool never got.
 */
static bool wants_state(const struct reel_compactor *compactor)
{
	const struct reel_recorder_settings *settings = compactor->sink_context->settings;
	uint64_t moved = compactor->window->tail - compactor->state_tail;
	return compactor->needs_state || compactor->next_number < compactor->window->first_number ||
	       moved >= REEL_MAX(settings->window / STATES_PER_WINDOW, MIN_STATE_INTERVAL) ||
	       (moved && compactor->bytes_since_state >= settings->budget / STATES_PER_WINDOW);
}

/** Gives the load the records of its edge. A recovered window ends at the last edge, so small ones come each time. */
static struct reel_error *add_edge(struct reel_compactor *compactor)
{
	struct reel_spool_load *load = &compactor->load;
	load->edge.size = 0;
	load->has_edge = false;
	REEL_EACH(hook, compactor->sink_context->hooks)
		load->has_edge |= hook->edge && compactor->spool && load->coverage.end >= compactor->next_edge;
	if (!load->has_edge)
		return NULL;
	REEL_TRY(reel_sink_context_edge(compactor->sink_context, load->coverage, &load->edge));
	uint64_t interval = load->edge.size * (REEL_SECONDS(1) / EDGE_BYTES_PER_SECOND);
	compactor->next_edge = load->coverage.end + REEL_MIN(interval, MAX_EDGE_INTERVAL);
	return NULL;
}

struct reel_error *reel_compactor_advance(struct reel_compactor *compactor, struct reel_range coverage,
					  bool is_shortened)
{
	if (atomic_load(&compactor->is_busy))
		return NULL;
	collect(compactor);
	struct reel_spool_load *load = &compactor->load;
	const struct reel_window *window = compactor->window;
	const struct reel_recorder_settings *settings = compactor->sink_context->settings;
	// Until the budget is two thirds full, such a window's new chunks stay plain for good.
	if (!settings->compression && !compactor->spool && window->bytes < settings->budget / 3 * 2)
		compactor->next_number = reel_window_end_number(window);
	bool has_news = compactor->next_number < reel_window_end_number(window) ||
			(compactor->spool && coverage.end != load->coverage.end);
	if (!has_news || reel_clock_now(CLOCK_MONOTONIC) < compactor->retry_time)
		return NULL;

	load->has_state = compactor->spool && wants_state(compactor);
	if (load->has_state) {
		REEL_TRY(reel_window_state(window, &load->state));
		load->state_number = window->first_number;
		load->state_tail = compactor->state_tail = window->tail;
		compactor->bytes_since_state = 0;
		compactor->needs_state = false;
	}
	load->coverage = coverage;
	load->is_shortened = is_shortened;
	REEL_TRY(add_edge(compactor));
	load->first_number = REEL_MAX(compactor->next_number, window->first_number);
	for (uint64_t number = load->first_number; number < reel_window_end_number(window); number++)
		REEL_TRY(reel_chunks_add(&load->chunks, reel_window_chunk(window, number)));
	atomic_store(&compactor->is_busy, true);
	reel_work_queue_post(&compactor->worker.queue, &compactor->work);
	return NULL;
}

struct reel_error *reel_compactor_catch_up(struct reel_compactor *compactor, uint64_t budget)
{
	struct reel_window *window = compactor->window;
	if (!compactor->own_encoder.context || window->bytes <= budget)
		return NULL;
	if (!atomic_load(&compactor->is_busy))
		collect(compactor);
	uint64_t first = REEL_MAX(compactor->next_number, window->first_number), backlog = 0;
	uint64_t end = reel_window_end_number(window);
	for (uint64_t number = first; number < end; number++) {
		const struct reel_chunk *chunk = reel_window_chunk(window, number);
		backlog += is_to_be_compressed(chunk) ? reel_chunk_cost(chunk) : 0;
	}
	// The newest first, as the thread works from the oldest.
	while (end > first && window->bytes > budget && backlog > budget / BACKLOG_SHARE) {
		REEL_AUTO(reel_chunk) chunk = reel_chunk_hold(reel_window_chunk(window, --end));
		backlog -= is_to_be_compressed(chunk) ? reel_chunk_cost(chunk) : 0;
		REEL_TRY(compress(&compactor->own_encoder, &chunk));
		reel_window_replace(window, end, chunk);
	}
	return NULL;
}

/** Saves the window that a killed recorder left in the spool, before this run replaces it. */
static struct reel_error *rescue(const struct reel_sink_context *sink_context)
{
	const struct reel_recorder_settings *settings = sink_context->settings;
	if (!reel_spool_exists(settings->spool))
		return NULL;
	struct reel_spool_recovery recovery = {
		.output = settings->output,
		.writer = reel_sink_context_writer_options(sink_context),
		.retention = sink_context->retention,
	};
	struct reel_error *error = reel_spool_recover(settings->spool, &recovery);
	if (error && error->code == REEL_ERR_CORRUPT) {
		reel_status_report(sink_context->status, reel_error_context(error, "the last run's window is lost"));
		return NULL;
	}
	if (error)
		return reel_error_remedy(reel_error_context(error, "cannot save the window that the last run left"),
					 "run 'perfreel repair %s', then empty that directory", settings->spool);
	reel_note(settings->observer, "saved the window that the last run left in %s", settings->spool);
	struct reel_delivery *delivery = reel_delivery_new(sink_context->after_save, REEL_SAVED_SNAPSHOT);
	if (!delivery) {
		free(recovery.path);
		reel_auto_close(&recovery.hold);
		return reel_error_nomem();
	}
	delivery->path = recovery.path;
	delivery->is_retained = true;
	delivery->hold = recovery.hold;
	delivery->saved.range = recovery.range;
	delivery->saved.bytes = recovery.bytes;
	delivery->saved.samples = recovery.samples;
	reel_delivery_send(delivery);
	return NULL;
}

struct reel_error *reel_compactor_new(const struct reel_sink_context *sink_context, struct reel_window *window,
				      struct reel_compactor **out)
{
	const struct reel_recorder_settings *settings = sink_context->settings;
	struct reel_compactor *compactor = *out = calloc(1, sizeof *compactor);
	REEL_TRY_ALLOC(compactor);
	compactor->sink_context = sink_context;
	compactor->window = window;
	compactor->work.run = work;
	compactor->needs_state = true;
	if (settings->compression || settings->compresses_when_tight) {
		compactor->encoder = (struct encoder){ .context = ZSTD_createCCtx(),
						       .level = (int)settings->compression ?: FASTEST_LEVEL };
		compactor->own_encoder = (struct encoder){ .context = ZSTD_createCCtx(), .level = FASTEST_LEVEL };
		REEL_TRY_ALLOC(compactor->encoder.context && compactor->own_encoder.context);
	}
	if (settings->spool) {
		REEL_TRY(reel_spool_writer_new(settings->spool, settings->budget, &compactor->spool));
		REEL_TRY(rescue(sink_context));
		uint64_t length = settings->window == UINT64_MAX ? 0 : settings->window;
		REEL_TRY(reel_spool_writer_begin(compactor->spool, sink_context->meta, sink_context->recorder, length));
	}
	return reel_worker_start(&compactor->worker, "reel-compact");
}

void reel_compactor_free(struct reel_compactor *compactor, bool keep_spool)
{
	if (!compactor)
		return;
	reel_worker_stop(&compactor->worker);
	reel_chunks_release(&compactor->load.chunks);
	reel_buffer_release(&compactor->load.state);
	reel_buffer_release(&compactor->load.edge);
	reel_buffer_release(&compactor->encoder.scratch);
	reel_buffer_release(&compactor->own_encoder.scratch);
	reel_spool_writer_free(compactor->spool, keep_spool);
	ZSTD_freeCCtx(compactor->encoder.context);
	ZSTD_freeCCtx(compactor->own_encoder.context);
	free(compactor);
}
