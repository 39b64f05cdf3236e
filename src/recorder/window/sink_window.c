/* A window, with a thread that writes its snapshots. */
#include <errno.h>

#include "os/folder.h"
#include "recorder/files/destination.h"
#include "recorder/shared/sink.h"
#include "recorder/window/compact.h"
#include "recorder/window/snapshot.h"

/** The window keeps this much more than asked, as a trigger is noticed some time after its cause. */
#define TRIGGER_MARGIN REEL_MS(250)

enum {
	MAX_WRITING = 64, // Each snapshot in the queue has a copy of the task state.
	LATE_SHARE = 10,  // An exit is noticed late if a tenth of the window has passed since.
	PINNED_SHARE = 4, // If unwritten snapshots hold over a quarter of the budget, the window shrinks.
};

struct window_sink {
	struct reel_sink sink;
	const struct reel_sink_context *sink_context; // Borrowed.
	struct reel_window window;
	struct reel_compactor *compactor; // Owned; NULL if the chunks stay as they are.
	struct reel_worker writer;
	atomic_size_t writing;
	uint64_t start, watermark;
	REEL_VEC(struct reel_range) unannounced; // Of each snapshot, as it was taken.
	bool has_told_of_budget, keeps_spool;
};

struct snapshot_job {
	struct reel_work work;
	struct window_sink *owner; // Borrowed.
	struct reel_snapshot snapshot;
	struct reel_delivery *delivery;
};

static struct window_sink *window_of(const struct reel_sink *sink)
{
	return REEL_CONTAINER(sink, struct window_sink, sink);
}

static struct reel_error *name_file(const struct reel_sink_context *sink_context, struct reel_output *output,
				    struct reel_delivery *delivery)
{
	const struct reel_recorder_settings *settings = sink_context->settings;
	delivery->saved.is_stream = output->form == REEL_FORM_PIPE;
	if (delivery->path)
		return reel_output_commit_as(output, delivery->path, true);
	if (delivery->saved.kind != REEL_SAVED_FINAL || settings->timestamp_names) {
		REEL_TRY(reel_retention_put(sink_context->retention, reel_retention_commit, output, &delivery->path));
		delivery->is_retained = true;
		delivery->hold = reel_retention_hold(delivery->path);
		return NULL;
	}
	REEL_TRY_ALLOC(delivery->path = strdup(settings->output));
	if (!delivery->saved.is_stream)
		REEL_TRY(reel_destination_set_aside(settings->output));
	return reel_output_commit_as(output, settings->output, true);
}

static struct reel_error *write_snapshot(const struct reel_sink_context *sink_context, struct snapshot_job *job)
{
	struct reel_delivery *delivery = job->delivery;
	REEL_AUTO(reel_meta) meta = NULL;
	REEL_TRY(reel_meta_clone(sink_context->meta, &meta));
	REEL_TRY(reel_sink_context_renew_clock(meta));
	job->snapshot.meta = meta;
	if (!delivery->path && !sink_context->is_stream)
		REEL_TRY(reel_folder_make_parents(sink_context->settings->output));
	REEL_LOCAL(reel_snapshot_result) result = { 0 };
	REEL_TRY(reel_snapshot_write(&job->snapshot, delivery->path ? delivery->path : sink_context->settings->output,
				     &result));
	struct reel_range range = job->snapshot.coverage.range;
	delivery->saved.is_shortened = job->snapshot.coverage.flags & REEL_COVERAGE_SHORTENED;
	delivery->saved.range = range;
	delivery->saved.bytes = result.bytes;
	delivery->saved.samples = result.samples;
	reel_usage_release(&delivery->usage); // Of an earlier try.
	delivery->usage = reel_usage_take(&result.usage);
	return name_file(sink_context, result.output, delivery);
}

static void run_job(struct reel_work *work)
{
	struct snapshot_job *job = REEL_CONTAINER(work, struct snapshot_job, work);
	const struct reel_sink_context *sink_context = job->owner->sink_context;
	struct reel_error *error = write_snapshot(sink_context, job);
	// A directory that was removed while it was written cannot be put back, as a file can.
	if (error && error->errnum == ENOENT && job->snapshot.writer.form == REEL_FORM_DIRECTORY) {
		reel_error_free(error);
		error = write_snapshot(sink_context, job);
	}
	if (error) {
		job->delivery->error = reel_error_context(error, "a snapshot failed");
		reel_after_save_prune(sink_context->after_save);
	}
	reel_snapshot_release(&job->snapshot);
	atomic_fetch_sub(&job->owner->writing, 1);
	reel_delivery_send(job->delivery);
	free(job);
}

/** The bytes of chunks outside the window: in unwritten snapshots, or drained and not yet passed on. */
static uint64_t pinned_bytes(const struct window_sink *owner)
{
	return reel_sub_saturating(atomic_load(reel_chunk_pool_account(owner->sink_context->pool)),
				   owner->window.bytes);
}

static struct reel_error *admit(const struct window_sink *owner, const struct reel_cut *cut)
{
	const struct reel_recorder_settings *settings = owner->sink_context->settings;
	size_t writing = atomic_load(&owner->writing);
	if (cut->delivery->saved.kind == REEL_SAVED_FINAL)
		return NULL;
	if (!cut->path && owner->sink_context->is_stream)
		return reel_error_new(REEL_ERR_USAGE, "a snapshot needs a file's name for -o, and %s is none",
				      settings->output);
	uint64_t pinned = pinned_bytes(owner);
	if (writing >= MAX_WRITING ||
	    (writing && pinned > settings->budget / PINNED_SHARE && pinned + owner->window.bytes > settings->budget))
		return reel_error_new(REEL_ERR_LIMIT,
				      "a snapshot was refused, since earlier ones are still waiting for "
				      "the disk; take fewer, or raise --budget");
	return NULL;
}

static bool is_shortened(const struct window_sink *owner, uint64_t start)
{
	return owner->sink_context->settings->window != UINT64_MAX &&
	       owner->window.budget_tail > REEL_MAX(start, owner->start);
}

/**
 * Where the window starts that ends with the last recorded task's exit, if that is well in the past; else UINT64_MAX.
 * A recorder that was held up learns of the exit late, and the time since then has no records.
 */
static uint64_t start_before_last_exit(const struct window_sink *owner)
{
	uint64_t exit = owner->window.last_task_time, length = owner->sink_context->settings->window;
	if (!exit || reel_sub_saturating(owner->watermark, exit) <= length / LATE_SHARE)
		return UINT64_MAX;
	struct reel_task task;
	for (size_t position = 0; reel_tasks_next(owner->sink_context->tasks, &position, &task);)
		if (task.tid && !task.exited)
			return UINT64_MAX;
	return reel_sub_saturating(exit, length);
}

static uint64_t wanted_start(const struct window_sink *owner, const struct reel_cut *cut)
{
	bool is_stopping = reel_status_lock(owner->sink_context->status)->state == REEL_RECORDER_STOPPING;
	reel_status_unlock(owner->sink_context->status);
	return is_stopping ? REEL_MIN(cut->range.start, start_before_last_exit(owner)) : cut->range.start;
}

static struct reel_error *freeze(struct window_sink *owner, const struct reel_cut *cut, struct reel_snapshot *snapshot)
{
	const struct reel_sink_context *sink_context = owner->sink_context;
	struct reel_saved *saved = &cut->delivery->saved;
	uint64_t wanted = wanted_start(owner, cut), start = REEL_MAX(wanted, owner->window.tail);
	saved->range = (struct reel_range){ REEL_MIN(start, owner->watermark), owner->watermark };
	saved->is_shortened = is_shortened(owner, wanted);
	snapshot->max_size = sink_context->settings->switch_size;
	snapshot->writer = reel_sink_context_writer_options(sink_context);
	snapshot->coverage = (struct reel_coverage){
		.recorder = sink_context->recorder,
		.range = saved->range,
		.window = sink_context->settings->window == UINT64_MAX ? 0 : sink_context->settings->window,
		.flags = saved->is_shortened ? REEL_COVERAGE_SHORTENED : 0,
	};
	REEL_TRY_ALLOC(!cut->path || (cut->delivery->path = strdup(cut->path)));
	REEL_TRY(reel_window_state(&owner->window, &snapshot->state));
	REEL_TRY(reel_window_pin(&owner->window, saved->range, &snapshot->chunks));
	if (cut->records.size)
		REEL_TRY(reel_sink_context_pack(sink_context, cut->records, saved->range, &snapshot->chunks));
	REEL_TRY_ALLOC(reel_vec_push(&owner->unannounced, saved->range));
	return NULL;
}

static struct reel_error *queue_snapshot(struct window_sink *owner, const struct reel_cut *cut)
{
	REEL_TRY(admit(owner, cut));
	REEL_AUTO_FREE struct snapshot_job *job = calloc(1, sizeof *job);
	REEL_TRY_ALLOC(job);
	*job = (struct snapshot_job){ .work.run = run_job, .owner = owner, .delivery = cut->delivery };
	struct reel_error *error = freeze(owner, cut, &job->snapshot);
	if (error) {
		reel_snapshot_release(&job->snapshot);
		cut->delivery->saved.range = (struct reel_range){ 0 };
		return error;
	}
	atomic_fetch_add(&owner->writing, 1);
	reel_work_queue_post(&owner->writer.queue, &REEL_TAKE(job)->work);
	return NULL;
}

static struct reel_error *take(struct reel_sink *sink, struct reel_chunks *chunks, uint64_t watermark,
			       const struct reel_cut *cut)
{
	struct window_sink *owner = window_of(sink);
	struct reel_error *error = reel_window_add(&owner->window, chunks);
	reel_chunks_clear(chunks);
	owner->watermark = REEL_MAX(owner->watermark, watermark);
	struct reel_error *refusal = cut ? queue_snapshot(owner, cut) : NULL;
	if (refusal) {
		cut->delivery->error = refusal;
		reel_delivery_send(cut->delivery);
	}
	return error;
}

static void publish(struct window_sink *owner, struct reel_range coverage, bool shortened)
{
	const struct reel_recorder_settings *settings = owner->sink_context->settings;
	struct reel_recorder_status *status = reel_status_lock(owner->sink_context->status);
	status->coverage = coverage;
	status->is_shortened = shortened;
	reel_status_unlock(owner->sink_context->status);
	if (!shortened || owner->has_told_of_budget)
		return;
	owner->has_told_of_budget = true;
	reel_note(settings->observer, "the budget of %s shortens the window from %s to about %s; raise --budget%s",
		  reel_format_size(settings->budget).text, reel_format_duration(settings->window).text,
		  reel_format_duration(coverage.end - coverage.start).text,
		  settings->compression || settings->compresses_when_tight ? "" : ", or add -z");
}

static struct reel_error *tidy(struct reel_sink *sink, uint64_t hold)
{
	struct window_sink *owner = window_of(sink);
	const struct reel_recorder_settings *settings = owner->sink_context->settings;
	// Dropping what a snapshot holds frees nothing, so the window gives way only once the disk has clearly stalled.
	uint64_t pinned = pinned_bytes(owner), share = settings->budget / PINNED_SHARE, budget = settings->budget;
	if (pinned > share && atomic_load(&owner->writing))
		budget = REEL_MAX(reel_sub_saturating(budget, pinned), share);
	uint64_t wanted = reel_sub_saturating(owner->watermark, settings->window);
	hold = REEL_MIN(hold, start_before_last_exit(owner));
	if (owner->compactor)
		REEL_TRY(reel_compactor_catch_up(owner->compactor, budget));
	REEL_TRY(reel_window_trim(&owner->window, REEL_MIN(hold, reel_sub_saturating(wanted, TRIGGER_MARGIN)), budget));

	uint64_t start = REEL_MAX(wanted, owner->window.tail);
	struct reel_range coverage = { REEL_MIN(start, owner->watermark), owner->watermark };
	publish(owner, coverage, is_shortened(owner, wanted));
	return owner->compactor ? reel_compactor_advance(owner->compactor, coverage, is_shortened(owner, wanted)) :
				  NULL;
}

static uint64_t oldest(const struct reel_sink *sink)
{
	const struct window_sink *owner = window_of(sink);
	uint64_t time = owner->window.tail;
	REEL_EACH(range, &owner->unannounced)
		time = REEL_MIN(time, range->start);
	return time;
}

static void saved(struct reel_sink *sink, const struct reel_saved *file)
{
	struct window_sink *owner = window_of(sink);
	owner->keeps_spool |= file->kind == REEL_SAVED_FINAL && file->error;
	// A size limit can have moved the file's start.
	struct reel_range *closest = NULL;
	REEL_EACH(range, &owner->unannounced)
		if (range->end == file->range.end && range->start <= file->range.start &&
		    (!closest || range->start > closest->start))
			closest = range;
	if (closest)
		*closest = owner->unannounced.items[--owner->unannounced.count];
}

static void free_sink(struct reel_sink *sink)
{
	struct window_sink *owner = window_of(sink);
	reel_worker_stop(&owner->writer);
	reel_compactor_free(owner->compactor, owner->keeps_spool);
	reel_window_release(&owner->window);
	reel_vec_release(&owner->unannounced);
	free(owner);
}

struct reel_error *reel_sink_for_window(const struct reel_sink_context *sink_context, struct reel_bytes state,
					uint64_t start, struct reel_sink **sink)
{
	static const struct reel_sink_calls calls = { take, tidy, oldest, saved, free_sink };
	struct window_sink *owner = calloc(1, sizeof *owner);
	REEL_TRY_ALLOC(owner);
	owner->sink.calls = &calls;
	owner->sink_context = sink_context;
	owner->start = owner->watermark = start;
	*sink = &owner->sink;
	if (!sink_context->settings->paths_are_given)
		REEL_TRY(reel_destination_try(sink_context->settings->output));
	REEL_TRY(reel_window_open(&owner->window, sink_context->meta, state, start));
	if (sink_context->settings->compression || sink_context->settings->compresses_when_tight ||
	    sink_context->settings->spool)
		REEL_TRY(reel_compactor_new(sink_context, &owner->window, &owner->compactor));
	return reel_worker_start(&owner->writer, "reel-snapshot");
}
