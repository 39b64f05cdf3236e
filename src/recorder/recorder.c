/* The calls that hooks and other threads make on a recorder. */
#include "format/task_records.h"
#include "recorder/files/destination.h"
#include "recorder/recorder_parts.h"
#include "symbols/stack_names.h"

/** The symbols behind `@stack` are read anew this often: code is generated, and programs come and go. */
#define NAMES_LIFETIME REEL_SECONDS(300)

struct watch {
	struct reel_polled polled;	// Its descriptor is borrowed.
	struct reel_recorder *recorder; // Borrowed.
	reel_watch_fn *ready;
	void *context;
};

struct reel_error *reel_recorder_new(const struct reel_recorder_settings *settings, struct reel_ring_source *source,
				     struct reel_recorder **out)
{
	REEL_TRY(reel_recorder_settings_check(settings));
	REEL_AUTO(reel_recorder) recorder = calloc(1, sizeof *recorder);
	REEL_TRY_ALLOC(recorder);
	recorder->settings = *settings;
	recorder->source = source;
	recorder->is_stream = settings->output && reel_destination_is_stream(settings->output);
	reel_status_init(&recorder->status, settings->observer);
	recorder->status.values.budget = settings->budget ?: REEL_DEFAULT_BUDGET;
	reel_requests_init(&recorder->requests);
	pthread_mutex_init(&recorder->source_lock, NULL);
	REEL_TRY(reel_poller_open(&recorder->poller));
	REEL_TRY(reel_work_queue_open(&recorder->queue));
	REEL_TRY_ALLOC(recorder->tasks = reel_tasks_new(REEL_TASKS_PRESENT));
	REEL_TRY(reel_meta_clone(source->meta, &recorder->meta));
	REEL_TRY(reel_meta_set_string(recorder->meta, REEL_FEATURE_VERSION, REEL_RECORDER_MARK REEL_VERSION));
	const struct reel_symbol_options naming = { .buildid_dir = settings->buildid_dir };
	REEL_TRY_ALLOC(recorder->meta->namer = recorder->namer = reel_stack_namer_new(&naming, NAMES_LIFETIME));
	*out = REEL_TAKE(recorder);
	return NULL;
}

void reel_recorder_free(struct reel_recorder *recorder)
{
	if (!recorder)
		return;
	reel_vec_release(&recorder->hooks);
	REEL_EACH_ENTRY(slot, &recorder->watches)
		free(slot->value.pointer);
	reel_table_release(&recorder->watches);
	reel_poller_release(&recorder->poller);
	reel_stack_namer_free(recorder->namer);
	reel_tasks_free(recorder->tasks);
	reel_meta_free(recorder->meta);
	reel_work_queue_close(&recorder->queue);
	reel_requests_release(&recorder->requests);
	reel_status_release(&recorder->status);
	pthread_mutex_destroy(&recorder->source_lock);
	free(recorder);
}

struct reel_meta *reel_recorder_meta(struct reel_recorder *recorder)
{
	return recorder->meta;
}

struct reel_error *reel_recorder_add_hook(struct reel_recorder *recorder, const struct reel_recorder_hook *hook)
{
	REEL_TRY_ALLOC(reel_vec_push(&recorder->hooks, *hook));
	return NULL;
}

const struct reel_tasks *reel_recorder_tasks(const struct reel_recorder *recorder)
{
	return recorder->tasks;
}

struct reel_unwinder *reel_recorder_unwinder(const struct reel_recorder *recorder)
{
	return recorder->unwinder;
}

struct reel_python_stacks *reel_recorder_python_stacks(const struct reel_recorder *recorder)
{
	return recorder->python;
}

/* Descriptors */

static void on_ready(struct reel_polled *polled, short revents)
{
	const struct watch watch = *REEL_CONTAINER(polled, struct watch, polled); // The callback may remove it.
	struct reel_error *error = watch.ready(watch.context, watch.polled.fd, revents);
	if (error)
		reel_recorder_unwatch(watch.recorder, watch.polled.fd);
	reel_status_fail(&watch.recorder->status, error);
}

struct reel_error *reel_recorder_watch(struct reel_recorder *recorder, int fd, short events, reel_watch_fn *ready,
				       void *context)
{
	reel_recorder_unwatch(recorder, fd);
	REEL_AUTO_FREE struct watch *watch = malloc(sizeof *watch);
	union reel_value *slot = watch ? reel_table_put(&recorder->watches, fd) : NULL;
	REEL_TRY_ALLOC(slot);
	*watch = (struct watch){ { .fd = fd, .ready = on_ready }, recorder, ready, context };
	slot->pointer = watch;
	return reel_poller_set(&recorder->poller, &REEL_TAKE(watch)->polled, events);
}

void reel_recorder_unwatch(struct reel_recorder *recorder, int fd)
{
	REEL_AUTO_FREE struct watch *watch = reel_table_get(&recorder->watches, fd);
	if (!watch)
		return;
	reel_error_free(reel_poller_set(&recorder->poller, &watch->polled, 0));
	reel_table_remove(&recorder->watches, fd);
}

void reel_recorder_wait(struct reel_recorder *recorder, uint64_t timeout)
{
	struct pollfd fds[] = { { recorder->queue.fd, POLLIN, 0 }, { recorder->poller.fd, POLLIN, 0 } };
	struct timespec limit = { (time_t)(timeout / REEL_SECONDS(1)), (long)(timeout % REEL_SECONDS(1)) };
	ppoll(fds, REEL_COUNT(fds), &limit, NULL);
	if (fds[0].revents)
		reel_work_queue_run(&recorder->queue);
	if (fds[1].revents)
		reel_poller_dispatch(&recorder->poller);
}

/* Requests */

uint64_t reel_recorder_now(const struct reel_recorder *recorder)
{
	return recorder->source->calls->now(recorder->source);
}

struct reel_error *reel_recorder_inject(struct reel_recorder *recorder, struct reel_bytes records)
{
	struct reel_bytes rest = records;
	for (struct reel_record record; reel_records_next(recorder->meta, &rest, &record);)
		continue;
	if (rest.size)
		return reel_error_new(REEL_ERR_USAGE, "an added record is malformed, or of no declared event");
	return reel_requests_inject(&recorder->requests, records);
}

struct reel_error *reel_recorder_snapshot(struct reel_recorder *recorder, const struct reel_snapshot_request *request,
					  uint64_t *ticket)
{
	const struct reel_recorder_settings *settings = &recorder->settings;
	if (!settings->output)
		return reel_error_new(REEL_ERR_USAGE, "this recorder keeps nothing that could be saved");
	if (!settings->window && request->path)
		return reel_error_new(REEL_ERR_USAGE, "a snapshot under a name of its own needs --window");
	if (!settings->window && recorder->is_stream)
		return reel_error_new(REEL_ERR_USAGE, "%s is a stream, and cannot be rotated", settings->output);
	uint64_t now = reel_recorder_now(recorder);
	struct reel_range range = { request->range.start, request->range.end ?: now + 1 };
	range.start = range.start ?: reel_sub_saturating(range.end, settings->window);
	REEL_TRY(reel_requests_add(&recorder->requests, request, range, ticket));
	reel_work_queue_wake(&recorder->queue);
	return NULL;
}

void reel_recorder_move_end(struct reel_recorder *recorder, uint64_t ticket, uint64_t end)
{
	reel_requests_move_end(&recorder->requests, ticket, end);
	reel_work_queue_wake(&recorder->queue);
}

struct reel_error *reel_recorder_amend(struct reel_recorder *recorder, uint64_t ticket, struct reel_bytes records)
{
	return reel_requests_amend(&recorder->requests, ticket, records);
}

struct reel_error *reel_recorder_rotate(struct reel_recorder *recorder, reel_saved_fn *done, void *context)
{
	return reel_recorder_snapshot(recorder, &(struct reel_snapshot_request){ .done = done, .context = context },
				      NULL);
}

void reel_recorder_set_state(struct reel_recorder *recorder, enum reel_recorder_state state)
{
	reel_status_lock(&recorder->status)->state = state;
	reel_status_unlock(&recorder->status);
}

/** Whether a start and an end could be paired, now or by whoever reads the file. */
static bool has_span_events(const struct reel_meta *meta)
{
	REEL_EACH(event, &meta->events) {
		const struct reel_attr *attr = &(*event)->attr;
		if (attr->type == PERF_TYPE_TRACEPOINT || attr->type >= PERF_TYPE_MAX ||
		    reel_attr_has(attr, REEL_ATTR_CONTEXT_SWITCH))
			return true;
	}
	return false;
}

/** Adds a LOST record with a count of 0, so that no span starts before a pause and ends after it. */
static struct reel_error *mark_break(struct reel_recorder *recorder)
{
	if (!has_span_events(recorder->meta))
		return NULL;
	REEL_LOCAL(reel_buffer) record = { 0 };
	struct reel_origin origin = { .time = reel_recorder_now(recorder) };
	reel_lost_encode(0, recorder->meta->events.items[0], &origin, &record);
	REEL_TRY(reel_buffer_check(&record));
	return reel_requests_inject(&recorder->requests, reel_buffer_bytes(&record));
}

/** The state changes only under the source's lock, once the run has begun. */
static struct reel_error *enable_locked(struct reel_recorder *recorder, const char *event, bool on)
{
	enum reel_recorder_state state = reel_status_lock(&recorder->status)->state;
	reel_status_unlock(&recorder->status);
	if (state != REEL_RECORDER_RECORDING && state != REEL_RECORDER_PAUSED)
		return reel_error_new(REEL_ERR_CANCELLED, "the recorder is not running");
	REEL_TRY(recorder->source->calls->enable(recorder->source, event, on));
	if (on || !event)
		reel_recorder_set_state(recorder, on ? REEL_RECORDER_RECORDING : REEL_RECORDER_PAUSED);
	recorder->has_been_on |= state == REEL_RECORDER_RECORDING;
	return recorder->has_been_on ? mark_break(recorder) : NULL;
}

struct reel_error *reel_recorder_enable(struct reel_recorder *recorder, const char *event, bool on)
{
	pthread_mutex_lock(&recorder->source_lock);
	struct reel_error *error = enable_locked(recorder, event, on);
	pthread_mutex_unlock(&recorder->source_lock);
	return error;
}

void reel_recorder_stop(struct reel_recorder *recorder)
{
	atomic_store(&recorder->is_asked_to_stop, true);
	reel_work_queue_wake(&recorder->queue);
}

/* Status */

void reel_recorder_status(struct reel_recorder *recorder, struct reel_recorder_status *status)
{
	size_t waiting;
	reel_requests_earliest(&recorder->requests, &waiting);
	*status = *reel_status_lock(&recorder->status);
	reel_status_unlock(&recorder->status);
	status->snapshots_pending = waiting + atomic_load(&recorder->after_save.unannounced);
}

bool reel_recorder_next_loss(struct reel_recorder *recorder, size_t *position, uint32_t *cpu, uint64_t *lost)
{
	reel_status_lock(&recorder->status);
	bool has_more = *position < recorder->status.kernel.losses.count;
	if (has_more) {
		*cpu = recorder->status.kernel.losses.items[*position].cpu;
		*lost = recorder->status.kernel.losses.items[(*position)++].count;
	}
	reel_status_unlock(&recorder->status);
	return has_more;
}

void reel_recorder_report(struct reel_recorder *recorder, struct reel_error *error)
{
	reel_status_report(&recorder->status, error);
}
