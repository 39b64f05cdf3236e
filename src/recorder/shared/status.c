#include "recorder/shared/status.h"

#include <stdio.h>

#include "base/units.h"

/** The same error is told at most this often, so that a full disk does not fill the log too. */
#define REPEAT_INTERVAL REEL_SECONDS(60)

void reel_status_init(struct reel_status *shared, const struct reel_observer *observer)
{
	*shared = (struct reel_status){ .observer = observer };
	pthread_mutex_init(&shared->lock, NULL);
}

void reel_status_release(struct reel_status *shared)
{
	reel_coverage_release(&shared->kernel);
	reel_error_free(shared->fatal);
	pthread_mutex_destroy(&shared->lock);
}

struct reel_recorder_status *reel_status_lock(struct reel_status *shared)
{
	pthread_mutex_lock(&shared->lock);
	return &shared->values;
}

void reel_status_unlock(struct reel_status *shared)
{
	pthread_mutex_unlock(&shared->lock);
}

void reel_status_count_loss(struct reel_status *shared, uint32_t cpu, uint64_t count, bool of_tasks)
{
	struct reel_recorder_status *status = reel_status_lock(shared);
	status->lost += count;
	status->lost_tasks += of_tasks ? count : 0;
	reel_coverage_add_loss(&shared->kernel, cpu, count);
	reel_status_unlock(shared);
}

void reel_status_report(struct reel_status *shared, struct reel_error *error)
{
	if (!error)
		return;
	uint64_t now = reel_clock_now(CLOCK_MONOTONIC);
	struct reel_recorder_status *status = reel_status_lock(shared);
	bool is_news = strncmp(status->last_error, error->message, sizeof status->last_error - 1) != 0 ||
		       now - shared->last_note_time >= REPEAT_INTERVAL;
	if (is_news) {
		snprintf(status->last_error, sizeof status->last_error, "%s", error->message);
		shared->last_note_time = now;
	}
	reel_status_unlock(shared);
	if (is_news)
		reel_note(shared->observer, "%s", error->message);
	reel_error_free(error);
}

void reel_status_fail(struct reel_status *shared, struct reel_error *error)
{
	if (!error)
		return;
	struct reel_recorder_status *status = reel_status_lock(shared);
	if (!shared->fatal) {
		snprintf(status->last_error, sizeof status->last_error, "%s", error->message);
		shared->fatal = REEL_TAKE(error);
	}
	reel_status_unlock(shared);
	reel_error_free(error);
}

bool reel_status_has_failed(struct reel_status *shared)
{
	reel_status_lock(shared);
	bool has_failed = shared->fatal;
	reel_status_unlock(shared);
	return has_failed;
}
