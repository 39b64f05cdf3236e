/* The way from the drained chunks to the sink, and the cuts that are made on it. */
#include "recorder/recorder_parts.h"

static void tally(struct reel_recorder *recorder)
{
	uint64_t samples = 0, bytes = 0, throttles = 0;
	REEL_EACH(chunk, &recorder->taken) {
		const struct reel_chunk_summary *summary = &(*chunk)->summary;
		samples += summary->samples;
		throttles += summary->throttles;
		bytes += summary->size;
		if (summary->lost)
			reel_status_count_loss(&recorder->status, summary->cpu, summary->lost, summary->is_tasks);
	}
	struct reel_recorder_status *status = reel_status_lock(&recorder->status);
	status->samples += samples;
	status->throttles += throttles;
	status->bytes += bytes;
	reel_status_unlock(&recorder->status);
}

static struct reel_error *route(struct reel_recorder *recorder, struct reel_chunk *chunk)
{
	bool has_copies = recorder->unwinding && chunk->account == reel_chunk_pool_account(recorder->copies_pool);
	return has_copies ? reel_unwind_stage_add(recorder->unwinding, chunk) :
			    reel_live_pass_add(&recorder->pass, chunk);
}

/** Gives the pass the samples that have been unwound, and lowers *time to where those end. */
static struct reel_error *take_unwound(struct reel_recorder *recorder, uint64_t *time, bool waits)
{
	if (!recorder->unwinding)
		return NULL;
	REEL_LOCAL(reel_chunks) chunks = { 0 };
	REEL_TRY(reel_unwind_stage_advance(recorder->unwinding, time, waits, &chunks));
	REEL_EACH(chunk, &chunks)
		REEL_TRY(reel_live_pass_add(&recorder->pass, *chunk));
	return NULL;
}

struct reel_error *reel_recorder_collect(struct reel_recorder *recorder, uint64_t *time)
{
	reel_chunks_clear(&recorder->taken);
	REEL_AUTO(reel_error) error = reel_drain_take(recorder->drain, &recorder->taken, time);
	tally(recorder);
	REEL_LOCAL(reel_buffer) injected = { 0 };
	reel_requests_take_injected(&recorder->requests, &injected);
	if (injected.size)
		REEL_TRY(reel_sink_context_pack(&recorder->sink_context, reel_buffer_bytes(&injected),
						(struct reel_range){ recorder->start_time, UINT64_MAX },
						&recorder->taken));
	REEL_EACH(chunk, &recorder->taken)
		REEL_TRY(route(recorder, *chunk));
	reel_chunks_clear(&recorder->taken);
	return REEL_TAKE(error);
}

static struct reel_error *forward(struct reel_recorder *recorder, const struct reel_cut *cut)
{
	struct reel_sink *sink = recorder->sink;
	return sink ? sink->calls->take(sink, &recorder->pass.output, recorder->pass.watermark, cut) : NULL;
}

/** A file that is about to end. All requests that a rotation answers share one. */
struct ending {
	struct reel_delivery *delivery;
	struct reel_range range;
	struct reel_buffer records;
	char *path; // Owned; or NULL.
};

static struct reel_error *begin_ending(struct reel_recorder *recorder, enum reel_saved_kind kind, uint64_t start,
				       struct ending *ending)
{
	*ending = (struct ending){ .range = { REEL_MAX(start, recorder->start_time), recorder->pass.watermark } };
	ending->range.start = REEL_MIN(ending->range.start, ending->range.end);
	REEL_TRY_ALLOC(ending->delivery = reel_delivery_new(&recorder->after_save, kind));
	return NULL;
}

static void join_ending(struct ending *ending, struct reel_request *request)
{
	if (request->records.size)
		reel_buffer_add(&ending->records, request->records.data, request->records.size);
	if (request->waiter.done && !reel_vec_push(&ending->delivery->waiters, request->waiter))
		request->waiter.done(request->waiter.context, &(struct reel_saved){ .error = reel_error_nomem() });
	if (request->path)
		ending->path = REEL_TAKE(request->path);
	reel_request_release(request);
}

/** The last batch has the spans that are still open, so the last files need no edge. */
static struct reel_error *end_file(struct reel_recorder *recorder, struct ending *ending, bool has_edge)
{
	REEL_AUTO(reel_error) error =
		has_edge ? reel_sink_context_edge(&recorder->sink_context, ending->range, &ending->records) : NULL;
	struct reel_cut cut = { ending->delivery, ending->range, reel_buffer_bytes(&ending->records), ending->path };
	reel_status_fail(&recorder->status, forward(recorder, &cut));
	recorder->file_start = ending->range.end;
	error = error ?: reel_buffer_check(&ending->records);
	reel_buffer_release(&ending->records);
	free(ending->path);
	return REEL_TAKE(error);
}

/** Each request for a window gets a file of its own. */
static struct reel_error *serve_snapshots(struct reel_recorder *recorder, uint64_t time, bool has_edge)
{
	for (;;) {
		REEL_LOCAL(reel_request) request = { 0 };
		if (!reel_requests_take(&recorder->requests, time, &request))
			return NULL;
		struct ending ending;
		REEL_TRY(begin_ending(recorder, REEL_SAVED_SNAPSHOT, request.range.start, &ending));
		join_ending(&ending, &request);
		REEL_TRY(end_file(recorder, &ending, has_edge));
	}
}

static struct reel_error *cut_now(struct reel_recorder *recorder, enum reel_saved_kind kind, uint64_t time)
{
	uint64_t window = recorder->settings.window;
	struct ending ending;
	REEL_TRY(begin_ending(recorder, kind,
			      window ? reel_sub_saturating(recorder->pass.watermark, window) : recorder->file_start,
			      &ending));
	for (struct reel_request request; !window && reel_requests_take(&recorder->requests, time, &request);)
		join_ending(&ending, &request);
	return end_file(recorder, &ending, kind != REEL_SAVED_FINAL);
}

/** Periods that went by while the recorder was stopped or starved would each give an empty file. */
static bool take_timer(struct reel_recorder *recorder, uint64_t horizon)
{
	uint64_t period = recorder->settings.switch_time, *due = &recorder->timers.rotate;
	if (recorder->pass.watermark < *due)
		return false;
	uint64_t behind = reel_sub_saturating(horizon, *due);
	*due = reel_add_saturating(*due, behind < REEL_SECONDS(2) ? period : (behind / period + 1) * period);
	return true;
}

static struct reel_error *serve(struct reel_recorder *recorder, uint64_t horizon)
{
	uint64_t watermark = recorder->pass.watermark;
	if (recorder->settings.window) {
		REEL_TRY(serve_snapshots(recorder, watermark, true));
		return take_timer(recorder, horizon) ? cut_now(recorder, REEL_SAVED_SNAPSHOT, watermark) : NULL;
	}
	if (watermark <= recorder->file_start)
		return NULL;
	if (take_timer(recorder, horizon) || reel_requests_earliest(&recorder->requests, NULL).end <= watermark)
		return cut_now(recorder, REEL_SAVED_ROTATED, watermark);
	return NULL;
}

/** Stops at each end that was asked for, so that the stages have seen exactly what precedes it. */
static struct reel_error *step_until(struct reel_recorder *recorder, uint64_t time)
{
	struct reel_live_pass *pass = &recorder->pass;
	while (pass->ordered_until < time) {
		uint64_t end = reel_requests_earliest(&recorder->requests, NULL).end;
		end = end > pass->ordered_until ? REEL_MIN(end, time) : time;
		if (recorder->timers.rotate > pass->ordered_until)
			end = REEL_MIN(end, recorder->timers.rotate);
		REEL_TRY(reel_live_pass_advance(pass, end, false));
		REEL_TRY(serve(recorder, time));
	}
	return NULL;
}

struct reel_error *reel_recorder_advance(struct reel_recorder *recorder, uint64_t time)
{
	REEL_TRY(take_unwound(recorder, &time, false));
	REEL_TRY(step_until(recorder, time));
	REEL_EACH(hook, &recorder->hooks)
		if (hook->tick)
			REEL_TRY(hook->tick(hook->context, recorder->pass.watermark));
	REEL_TRY(serve(recorder, time));
	REEL_TRY(forward(recorder, NULL));
	struct reel_sink *sink = recorder->sink;
	return sink ? sink->calls->tidy(sink, reel_requests_earliest(&recorder->requests, NULL).start) : NULL;
}

struct reel_error *reel_recorder_conclude(struct reel_recorder *recorder, uint64_t end)
{
	const struct reel_recorder_settings *settings = &recorder->settings;
	reel_status_fail(&recorder->status, take_unwound(recorder, &(uint64_t){ end }, true));
	// A file that ended with the stream would leave an empty one to follow it.
	reel_status_fail(&recorder->status, reel_recorder_advance(recorder, end - 1));
	reel_status_fail(&recorder->status, reel_live_pass_advance(&recorder->pass, end, true));
	reel_requests_close(&recorder->requests);
	if (!recorder->sink)
		return NULL;
	if (settings->window)
		reel_status_fail(&recorder->status, serve_snapshots(recorder, UINT64_MAX, false));
	return settings->no_final_snapshot ? NULL : cut_now(recorder, REEL_SAVED_FINAL, UINT64_MAX);
}
