#include "recorder/shared/status.h"

#include <stdio.h>

#include "base/units.h"

/** A disk that stays full for a month should not fill the log too. */
#define REPEAT_INTERVAL REEL_SECONDS(60)

void reel_status_init(struct reel_status *shared_status, const struct reel_observer *observer)
{
	*shared_status = (struct reel_status){ .observer = observer };
	pthread_mutex_init(&shared_status->lock, NULL);
}

void reel_status_release(struct reel_status *shared_status)
{
	reel_coverage_release(&shared_status->kernel);
	reel_error_free(shared_status->fatal);
	pthread_mutex_destroy(&shared_status->lock);
}

struct reel_recorder_status *reel_status_lock(struct reel_status *shared_status)
{
	pthread_mutex_lock(&shared_status->lock);
	return &shared_status->status;
}

void reel_status_unlock(struct reel_status *shared_status)
{
	pthread_mutex_unlock(&shared_status->lock);
}

void reel_status_count_loss(struct reel_status *shared_status, uint32_t cpu, uint64_t count, bool of_tasks)
{
	struct reel_recorder_status *status = reel_status_lock(shared_status);
	status->lost += count;
	status->lost_tasks += of_tasks ? count : 0;
	reel_coverage_add_loss(&shared_status->kernel, cpu, count);
	reel_status_unlock(shared_status);
}

void reel_status_report(struct reel_status *shared_status, struct reel_error *error)
{
	if (!error)
		return;
	uint64_t now = reel_clock_now(CLOCK_MONOTONIC);
	struct reel_recorder_status *status = reel_status_lock(shared_status);
	bool is_news = strncmp(status->last_error, error->message, sizeof status->last_error - 1) != 0 ||
		       now - shared_status->last_note_time >= REPEAT_INTERVAL;
	if (is_news) {
		snprintf(status->last_error, sizeof status->last_error, "%s", error->message);
		shared_status->last_note_time = now;
	}
	reel_status_unlock(shared_status);
	if (is_news)
		reel_note(shared_status->observer, "%s", error->message);
	reel_error_free(error);
}

void reel_status_fail(struct reel_status *shared_status, struct reel_error *error)
{
	if (!error)
		return;
	struct reel_recorder_status *status = reel_status_lock(shared_status);
	if (!shared_status->fatal) {
		snprintf(status->last_error, sizeof status->last_error, "%s", error->message);
		shared_status->fatal = REEL_TAKE(error);
	}
	reel_status_unlock(shared_status);
	reel_error_free(error);
}

bool reel_status_has_failed(struct reel_status *shared_status)
{
	reel_status_lock(shared_status);
	bool has_failed = shared_status->fatal;
	reel_status_unlock(shared_status);
	return has_failed;
}
