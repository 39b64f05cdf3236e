#include "recorder/recorder.h"

#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "api/api_common.h"
#include "os/parallel.h"
#include "recorder/source.h"

#define USUAL_WINDOW REEL_SECONDS(10)

struct perfreel_recorder {
	struct reel_observer observer;
	char *buildid_dir; // These three are owned.
	struct reel_capture *capture;
	struct reel_recorder *recorder;
	struct reel_ring_source source;
	pthread_t thread;
	bool has_thread;
	bool has_started;	  // Set before `settled` is posted.
	sem_t settled;		  // Posted once the run has started, or has ended without.
	struct reel_error *error; // Owned; how the run ended.
};

/* A snapshot that was asked for. Without a callback, someone waits for it and frees it. */
struct order {
	perfreel_saved_fn *saved;
	void *context;
	sem_t done;
	struct reel_error *error; // Owned.
};

static void wait_for(sem_t *semaphore)
{
	while (sem_wait(semaphore) != 0)
		continue; // A signal of the calling program interrupted the wait.
}

static struct reel_error *on_started(void *context)
{
	struct perfreel_recorder *recorder = context;
	recorder->has_started = true;
	sem_post(&recorder->settled);
	return NULL;
}

static void *run(void *context)
{
	struct perfreel_recorder *recorder = context;
	recorder->error = reel_recorder_run(recorder->recorder);
	sem_post(&recorder->settled);
	return NULL;
}

struct perfreel_error *perfreel_recorder_stop(struct perfreel_recorder *recorder)
{
	if (!recorder)
		return NULL;
	if (recorder->has_thread) {
		reel_recorder_stop(recorder->recorder);
		pthread_join(recorder->thread, NULL);
	}
	struct reel_error *error = recorder->error;
	reel_recorder_free(recorder->recorder);
	reel_capture_free(recorder->capture);
	sem_destroy(&recorder->settled);
	free(recorder->buildid_dir);
	free(recorder);
	return reel_api_error(error);
}

static struct reel_error *open_capture(struct perfreel_recorder *recorder,
				       const struct perfreel_recorder_options *options)
{
	char pid[16];
	snprintf(pid, sizeof pid, "%d", getpid());
	struct reel_capture_options capture = {
		.events = &(struct reel_event_request){ .text = options->events },
		.event_count = 1,
		.pids = pid,
		.frequency = options->frequency,
		// A thread's own tracepoints show it leaving a CPU, but never coming back.
		.switch_events = options->events && strstr(options->events, "sched:"),
		.observer = &recorder->observer,
	};
	REEL_TRY(reel_capture_parse_stacks(options->call_graph ? options->call_graph : "whole", &capture.stacks));
	return reel_capture_open(&capture, &recorder->capture);
}

static struct reel_error *start(struct perfreel_recorder *recorder, const struct perfreel_recorder_options *given)
{
	struct perfreel_recorder_options options;
	sem_init(&recorder->settled, 0, 0);
	REEL_TRY(reel_api_copy_sized(&options, sizeof options, given));
	recorder->observer = (struct reel_observer){ .note = options.note, .context = options.context };
	REEL_TRY_ALLOC(!options.buildid_dir || (recorder->buildid_dir = strdup(options.buildid_dir)));
	const struct reel_recorder_settings settings = {
		.window = options.window_ns ? options.window_ns : USUAL_WINDOW,
		.budget = options.budget,
		.output = "perf.data",
		.paths_are_given = true,
		.no_final_snapshot = true,
		.no_buildid_cache = !recorder->buildid_dir,
		.buildid_dir = recorder->buildid_dir,
		.observer = &recorder->observer,
	};
	REEL_TRY(open_capture(recorder, &options));
	recorder->source = reel_ring_source_from_capture(recorder->capture);
	REEL_TRY(reel_recorder_new(&settings, &recorder->source, &recorder->recorder));
	REEL_TRY(reel_recorder_add_hook(recorder->recorder,
					&(struct reel_recorder_hook){ .context = recorder, .started = on_started }));
	REEL_TRY(reel_thread_start(&recorder->thread, run, recorder));
	recorder->has_thread = true;
	wait_for(&recorder->settled);
	if (recorder->has_started)
		return NULL;
	return recorder->error ? REEL_TAKE(recorder->error) :
				 reel_error_new(REEL_ERR_SYSTEM, "the recorder ended before it began");
}

struct perfreel_error *perfreel_recorder_start(const struct perfreel_recorder_options *options,
					       struct perfreel_recorder **recorder)
{
	*recorder = calloc(1, sizeof **recorder);
	struct reel_error *error = *recorder ? start(*recorder, options) : reel_error_nomem();
	if (error)
		perfreel_error_free(perfreel_recorder_stop(REEL_TAKE(*recorder)));
	return reel_api_error(error);
}

static void on_saved(void *context, const struct reel_saved *saved)
{
	struct order *order = context;
	if (order->saved) {
		order->saved(order->context, reel_api_borrowed_error(saved->error));
		free(order);
		return;
	}
	if (saved->error) {
		order->error = reel_error_new(saved->error->code, "%s", saved->error->message);
		if (order->error != reel_error_nomem())
			order->error->errnum = saved->error->errnum;
	}
	sem_post(&order->done);
}

static struct reel_error *snapshot(struct perfreel_recorder *recorder, const char *path, perfreel_saved_fn *saved,
				   void *context)
{
	if (!path)
		return reel_error_new(REEL_ERR_USAGE, "a snapshot needs a path");
	REEL_AUTO_FREE struct order *order = malloc(sizeof *order);
	REEL_TRY_ALLOC(order);
	*order = (struct order){ .saved = saved, .context = context };
	sem_init(&order->done, 0, 0);
	REEL_TRY(reel_recorder_snapshot(
		recorder->recorder, &(struct reel_snapshot_request){ .path = path, .done = on_saved, .context = order },
		NULL));
	if (saved) {
		order = NULL; // on_saved frees it.
		return NULL;
	}
	wait_for(&order->done);
	return order->error;
}

struct perfreel_error *perfreel_recorder_snapshot(struct perfreel_recorder *recorder, const char *path,
						  perfreel_saved_fn *saved, void *context)
{
	return reel_api_error(snapshot(recorder, path, saved, context));
}
