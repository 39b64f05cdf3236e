/* A recorder's life: READY, then RECORDING and PAUSED in any order, then STOPPING and STOPPED. */
#include "os/folder.h"
#include "os/shell.h"
#include "recorder/files/destination.h"
#include "recorder/python_reader.h"
#include "recorder/recorder_parts.h"
#include "recorder/window/window.h"

/* The time between passes over the rings. Each one wakes two or three threads. */
#define FILE_INTERVAL REEL_MS(250) // Keeps a file or a spool well within a second of the present.
#define WINDOW_INTERVAL REEL_SECONDS(1)
/** The kernel stamps a record before it stores it, and a virtual CPU can be taken away in between. */
#define DEFAULT_SLACK REEL_MS(20)
#define UPKEEP_INTERVAL REEL_SECONDS(1)
/** A target whose end no descriptor signals is checked this often. */
#define TARGET_INTERVAL REEL_MS(250)
#define HURRY_INTERVAL REEL_MS(5)
#define MIN_BACKLOG REEL_MIB(32)
/** Sizes the blocks that stack copies wait in, and how many of those are kept for reuse. */
#define COPIES_BUDGET REEL_MIB(32)
#define MAX_WAKE_BYTES REEL_MIB(6)

enum { WAKES_PER_BUDGET = 32 };

static void announce(void *context, const struct reel_saved *saved)
{
	struct reel_recorder *recorder = context;
	if (recorder->sink)
		recorder->sink->calls->saved(recorder->sink, saved);
	REEL_EACH(hook, &recorder->hooks)
		if (hook->saved)
			hook->saved(hook->context, saved);
}

static struct reel_error *start_after_save(struct reel_recorder *recorder)
{
	const struct reel_recorder_settings *settings = &recorder->settings;
	struct reel_clock_reference clock = { .clockid = CLOCK_MONOTONIC };
	reel_meta_clock(recorder->meta, &clock);
	struct reel_keeper_options keeping = {
		.buildid_dir = settings->buildid_dir,
		.cache_limit = settings->buildid_cache_limit,
		.no_cache = settings->no_buildid_cache,
		.clock = (clockid_t)clock.clockid,
	};
	if (settings->keep_if)
		REEL_TRY(reel_shell_check("--keep-if", settings->keep_if));
	if (!recorder->is_stream && !settings->paths_are_given)
		REEL_TRY(reel_folder_make_parents(settings->output));
	if (settings->spool)
		REEL_TRY(reel_folder_make_parents(settings->spool));
	if (!settings->no_keeper)
		REEL_TRY(reel_keeper_new(&keeping, settings->observer, &recorder->keeper));
	REEL_TRY_ALLOC(recorder->retention = reel_retention_new(settings->output));
	struct reel_after_save *after_save = &recorder->after_save;
	after_save->settings = settings;
	after_save->meta = recorder->meta;
	after_save->status = &recorder->status;
	after_save->retention = recorder->retention;
	after_save->keeper = recorder->keeper;
	after_save->recorder = &recorder->queue;
	after_save->announce = announce;
	after_save->context = recorder;
	return reel_after_save_start(after_save);
}

/** Replaces each 0 that means a default. `has_stages` says that something live waits for the samples. */
static void fill_defaults(struct reel_recorder_settings *settings, bool has_stages)
{
	bool is_in_memory = settings->window && !settings->spool;
	// A window that is limited by --switch-output=SIZE never saves more than that size.
	if (!settings->budget && settings->window == UINT64_MAX && settings->switch_size < REEL_DEFAULT_BUDGET / 2)
		settings->budget = 2 * settings->switch_size;
	settings->budget = settings->budget ?: REEL_DEFAULT_BUDGET;
	settings->hook_timeout = settings->hook_timeout ?: REEL_DEFAULT_HOOK_TIMEOUT;
	settings->slack = settings->slack ?: DEFAULT_SLACK;
	if (!settings->interval)
		settings->interval = has_stages ? REEL_STAGE_INTERVAL : is_in_memory ? WINDOW_INTERVAL : FILE_INTERVAL;
}

static uint64_t now_of(const void *recorder)
{
	return reel_recorder_now(recorder);
}

static struct reel_error *start_unwinding(struct reel_recorder *recorder)
{
	REEL_TRY_ALLOC(recorder->unwinder = reel_unwinder_new(recorder->meta, recorder->keeper));
	if (!recorder->source->ring_meta)
		return NULL;
	REEL_TRY_ALLOC(recorder->copies_pool = reel_chunk_pool_new(COPIES_BUDGET, recorder->groups.count));
	REEL_TRY_ALLOC(recorder->python = reel_python_stacks_new(recorder->keeper, recorder->settings.observer));
	if (recorder->source->capture)
		REEL_TRY(reel_python_reader_start(recorder->source->capture, recorder->python,
						  recorder->settings.realtime_priority, &recorder->python_reader));
	const struct reel_unwind_options options = {
		.ring_meta = recorder->source->ring_meta,
		.meta = recorder->meta,
		.unwinder = recorder->unwinder,
		.python = recorder->python,
		.pool = recorder->pool,
		.recorder = &recorder->queue,
		.status = &recorder->status,
		.now = now_of,
		.context = recorder,
	};
	return reel_unwind_stage_new(&options, &recorder->unwinding);
}

static struct reel_error *open_parts(struct reel_recorder *recorder)
{
	struct reel_recorder_settings *settings = &recorder->settings;
	bool has_stages = false;
	REEL_EACH(hook, &recorder->hooks)
		has_stages |= hook->stage && !hook->tasks_only;
	fill_defaults(settings, has_stages);
	REEL_TRY(reel_drain_groups_choose(recorder->source, settings->threads, &recorder->groups));
	REEL_TRY_ALLOC(recorder->pool = reel_chunk_pool_new(settings->budget, recorder->groups.count));
	if (settings->output)
		REEL_TRY(start_after_save(recorder));
	REEL_TRY(start_unwinding(recorder));
	recorder->sink_context = (struct reel_sink_context){
		.settings = settings,
		.meta = recorder->meta,
		.tasks = recorder->tasks,
		.hooks = &recorder->hooks,
		.status = &recorder->status,
		.after_save = &recorder->after_save,
		.retention = recorder->retention,
		.pool = recorder->pool,
		.recorder = reel_recorder_id_new(),
		.is_stream = recorder->is_stream,
	};
	recorder->pass = (struct reel_live_pass){
		.source = recorder->source,
		.meta = recorder->meta,
		.hooks = &recorder->hooks,
		.tasks = recorder->tasks,
		.keeper = recorder->keeper,
		.pool = recorder->pool,
		.unwinding = recorder->unwinding,
		.has_output = settings->output,
	};
	struct reel_drain_options draining = {
		.source = recorder->source,
		.groups = &recorder->groups,
		.pool = recorder->pool,
		.copies_pool = recorder->copies_pool,
		.taker = &recorder->queue,
		.interval = settings->interval,
		.wake_bytes = REEL_MIN(settings->budget / WAKES_PER_BUDGET, MAX_WAKE_BYTES),
		.max_backlog = REEL_MAX(settings->budget / 2, MIN_BACKLOG),
		.realtime_priority = settings->realtime_priority,
		.observer = settings->observer,
	};
	return reel_drain_start(&draining, &recorder->drain);
}

static struct reel_error *open_stream(struct reel_recorder *recorder)
{
	const struct reel_recorder_settings *settings = &recorder->settings;
	REEL_LOCAL(reel_buffer) state = { 0 };
	REEL_TRY(reel_live_pass_start(&recorder->pass, &state));
	uint64_t start = reel_recorder_now(recorder);
	recorder->start_time = recorder->file_start = recorder->rate_time = recorder->pass.watermark = start;
	struct reel_recorder_status *status = reel_status_lock(&recorder->status);
	status->start_time = start;
	status->coverage = (struct reel_range){ start, start };
	reel_status_unlock(&recorder->status);
	if (!settings->output)
		return NULL;
	return (settings->window ? reel_sink_for_window : reel_sink_for_files)(
		&recorder->sink_context, reel_buffer_bytes(&state), start, &recorder->sink);
}

static void check_target(struct reel_recorder *recorder)
{
	if (recorder->target.is_finished)
		return;
	pthread_mutex_lock(&recorder->source_lock);
	recorder->source->calls->check_target(recorder->source, &recorder->target);
	pthread_mutex_unlock(&recorder->source_lock);
	if (recorder->target.is_finished)
		reel_recorder_unwatch(recorder, recorder->source->target_fd);
	if (!recorder->target.has_status)
		return;
	struct reel_recorder_status *status = reel_status_lock(&recorder->status);
	status->has_exited = true;
	status->wait_status = recorder->target.wait_status;
	reel_status_unlock(&recorder->status);
	REEL_EACH(hook, &recorder->hooks)
		if (hook->exited)
			reel_status_fail(&recorder->status, hook->exited(hook->context, recorder->target.wait_status));
}

static struct reel_error *on_target_ready(void *context, int fd, short revents)
{
	(void)fd;
	(void)revents;
	check_target(context);
	return NULL;
}

static uint64_t after(uint64_t start, uint64_t length)
{
	return length ? reel_add_saturating(start, length) : UINT64_MAX;
}

static struct reel_error *start_source(struct reel_recorder *recorder)
{
	const struct reel_recorder_settings *settings = &recorder->settings;
	if (recorder->source->target_fd >= 0)
		REEL_TRY(reel_recorder_watch(recorder, recorder->source->target_fd, POLLIN, on_target_ready, recorder));
	pthread_mutex_lock(&recorder->source_lock);
	struct reel_error *error = recorder->source->calls->start(recorder->source);
	if (!error)
		reel_recorder_set_state(recorder, settings->delay ? REEL_RECORDER_PAUSED : REEL_RECORDER_RECORDING);
	pthread_mutex_unlock(&recorder->source_lock);
	const struct reel_ring_source *source = recorder->source;
	bool needs_checks = source->has_target && (source->target_fd < 0 || source->ends_silently);
	uint64_t now = reel_recorder_now(recorder);
	recorder->timers = (struct reel_timers){
		.enable = after(now, settings->delay),
		.stop = after(now, settings->duration),
		.upkeep = now + UPKEEP_INTERVAL,
		.target = needs_checks ? now : UINT64_MAX,
		.rotate = after(recorder->start_time, settings->output ? settings->switch_time : 0),
	};
	return error;
}

/** Once a second: reopens CPUs that came back, forgets old tasks and binaries, and measures the sample rate. */
static void do_upkeep(struct reel_recorder *recorder, uint64_t now)
{
	bool has_gap = false;
	pthread_mutex_lock(&recorder->source_lock);
	struct reel_error *error = recorder->source->calls->poll(recorder->source, &has_gap);
	pthread_mutex_unlock(&recorder->source_lock);
	reel_status_report(&recorder->status, error);
	if (has_gap)
		reel_live_pass_suspect(&recorder->pass, (struct reel_range){ recorder->pass.ordered_until, now });
	reel_tasks_forget(recorder->tasks, reel_sub_saturating(recorder->pass.watermark, REEL_EXIT_MARGIN));
	if (recorder->keeper)
		reel_keeper_sweep(recorder->keeper, recorder->tasks, recorder->sink->calls->oldest(recorder->sink));

	struct reel_recorder_status *status = reel_status_lock(&recorder->status);
	double seconds = (double)REEL_MAX(now - recorder->rate_time, 1) / (double)REEL_SECONDS(1);
	status->samples_per_second = (uint64_t)((double)(status->samples - recorder->rate_samples) / seconds);
	recorder->rate_samples = status->samples;
	reel_status_unlock(&recorder->status);
	recorder->rate_time = now;
	recorder->timers.upkeep = now + UPKEEP_INTERVAL;
}

static void publish(struct reel_recorder *recorder)
{
	struct reel_recorder_status *status = reel_status_lock(&recorder->status);
	status->memory = atomic_load(reel_chunk_pool_account(recorder->pool));
	status->late = REEL_MAX(status->late, reel_live_late(recorder->pass.live));
	status->tasks = reel_tasks_thread_count(recorder->tasks);
	reel_status_unlock(&recorder->status);
}

/** A file that is due should not have to wait for the next regular pass. Gives when to look again. */
static uint64_t hurry_for_files(struct reel_recorder *recorder, uint64_t now)
{
	uint64_t end = REEL_MIN(reel_requests_earliest(&recorder->requests, NULL).end, recorder->timers.rotate);
	uint64_t due = REEL_MAX(reel_add_saturating(end, recorder->settings.slack), recorder->timers.hurry);
	if (now < due)
		return due;
	reel_drain_hurry(recorder->drain);
	return recorder->timers.hurry = now + HURRY_INTERVAL;
}

static struct reel_error *run_round(struct reel_recorder *recorder)
{
	struct reel_timers *timers = &recorder->timers;
	uint64_t now = reel_recorder_now(recorder), until = hurry_for_files(recorder, now);
	until = REEL_MIN(until, REEL_MIN(timers->target, REEL_MIN(timers->enable, timers->stop)));
	// The draining threads wake this one each interval, so upkeep needs no timer of its own.
	reel_recorder_wait(recorder, REEL_MIN(reel_sub_saturating(until, now), 2 * UPKEEP_INTERVAL));

	uint64_t drained;
	REEL_TRY(reel_recorder_collect(recorder, &drained));
	now = reel_recorder_now(recorder);
	if (now >= timers->enable) {
		timers->enable = UINT64_MAX;
		REEL_TRY(reel_recorder_enable(recorder, NULL, true));
	}
	if (now >= timers->stop)
		reel_recorder_stop(recorder);
	if (now >= timers->upkeep)
		do_upkeep(recorder, now);
	if (now >= timers->target) {
		timers->target = now + TARGET_INTERVAL;
		check_target(recorder);
	}
	REEL_TRY(reel_recorder_advance(recorder, reel_sub_saturating(drained, recorder->settings.slack)));
	publish(recorder);
	return NULL;
}

static void record(struct reel_recorder *recorder)
{
	REEL_EACH(hook, &recorder->hooks)
		if (hook->started)
			reel_status_fail(&recorder->status, hook->started(hook->context));
	while (!atomic_load(&recorder->is_asked_to_stop) && !recorder->target.is_finished &&
	       !reel_status_has_failed(&recorder->status))
		reel_status_fail(&recorder->status, run_round(recorder));
	// Serve a request for a snapshot that came along with the stop.
	if (!reel_status_has_failed(&recorder->status))
		reel_recorder_wait(recorder, 0);
}

/** What was recorded is saved even after a failure, but without the hooks, one of which may have been the cause. */
static void wind_down(struct reel_recorder *recorder)
{
	check_target(recorder);
	pthread_mutex_lock(&recorder->source_lock);
	reel_recorder_set_state(recorder, REEL_RECORDER_STOPPING);
	recorder->source->calls->stop(recorder->source);
	pthread_mutex_unlock(&recorder->source_lock);
	reel_recorder_unwatch(recorder, recorder->source->target_fd);
	REEL_EACH(hook, &recorder->hooks)
		if (hook->stopping)
			hook->stopping(hook->context);
	reel_drain_finish(recorder->drain);
	if (reel_status_has_failed(&recorder->status))
		REEL_EACH(hook, &recorder->hooks)
			*hook = (struct reel_recorder_hook){ .context = hook->context, .saved = hook->saved };

	uint64_t drained;
	reel_status_fail(&recorder->status, reel_recorder_collect(recorder, &drained));
	reel_status_fail(&recorder->status, reel_recorder_conclude(recorder, reel_recorder_now(recorder) + 2));
	publish(recorder);
	while (atomic_load(&recorder->after_save.unannounced))
		reel_recorder_wait(recorder, UPKEEP_INTERVAL);
}

static void close_parts(struct reel_recorder *recorder)
{
	reel_requests_close(&recorder->requests);
	reel_drain_free(REEL_TAKE(recorder->drain));
	struct reel_sink *sink = REEL_TAKE(recorder->sink);
	if (sink)
		sink->calls->free(sink);
	reel_after_save_stop(&recorder->after_save);
	reel_chunks_release(&recorder->taken);
	reel_live_pass_release(&recorder->pass);
	reel_unwind_stage_free(REEL_TAKE(recorder->unwinding));
	reel_python_reader_free(REEL_TAKE(recorder->python_reader));
	reel_python_stacks_free(REEL_TAKE(recorder->python));
	reel_unwinder_free(REEL_TAKE(recorder->unwinder));
	reel_chunk_pool_free(REEL_TAKE(recorder->copies_pool));
	reel_retention_free(REEL_TAKE(recorder->retention));
	reel_keeper_free(REEL_TAKE(recorder->keeper));
	reel_chunk_pool_free(REEL_TAKE(recorder->pool));
	reel_drain_groups_release(&recorder->groups);
}

/** Requests are left only if the run never began, or memory ran out. */
static void refuse_requests(struct reel_recorder *recorder)
{
	REEL_AUTO(reel_error) error = reel_error_new(REEL_ERR_CANCELLED, "the recorder has stopped");
	for (struct reel_request request; reel_requests_take(&recorder->requests, UINT64_MAX, &request);) {
		if (request.waiter.done)
			request.waiter.done(request.waiter.context, &(struct reel_saved){ .error = error });
		reel_request_release(&request);
	}
}

struct reel_error *reel_recorder_run(struct reel_recorder *recorder)
{
	struct reel_error *error = open_parts(recorder);
	error = error ?: open_stream(recorder);
	error = error ?: start_source(recorder);
	if (error) {
		reel_status_fail(&recorder->status, error);
	} else {
		record(recorder);
		wind_down(recorder);
	}
	close_parts(recorder);
	refuse_requests(recorder);
	reel_recorder_set_state(recorder, REEL_RECORDER_STOPPED);
	return REEL_TAKE(recorder->status.fatal);
}
