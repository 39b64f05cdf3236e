#include "recorder/shared/ledger.h"

#include <stdio.h>

#include "base/units.h"

/** A disk that stays full for a month should not fill the log too. */
#define REPEAT_INTERVAL REEL_SECONDS(60)

void reel_ledger_init(struct reel_ledger *ledger, const struct reel_observer *observer)
{
	*ledger = (struct reel_ledger){ .observer = observer };
	pthread_mutex_init(&ledger->lock, NULL);
}

void reel_ledger_release(struct reel_ledger *ledger)
{
	reel_coverage_release(&ledger->kernel);
	reel_error_free(ledger->fatal);
	pthread_mutex_destroy(&ledger->lock);
}

struct reel_recorder_status *reel_ledger_lock(struct reel_ledger *ledger)
{
	pthread_mutex_lock(&ledger->lock);
	return &ledger->status;
}

void reel_ledger_unlock(struct reel_ledger *ledger)
{
	pthread_mutex_unlock(&ledger->lock);
}

void reel_ledger_count_loss(struct reel_ledger *ledger, uint32_t cpu, uint64_t count, bool of_tasks)
{
	struct reel_recorder_status *status = reel_ledger_lock(ledger);
	status->lost += count;
	status->lost_tasks += of_tasks ? count : 0;
	reel_coverage_add_loss(&ledger->kernel, cpu, count);
	reel_ledger_unlock(ledger);
}

void reel_ledger_report(struct reel_ledger *ledger, struct reel_error *error)
{
	if (!error)
		return;
	uint64_t now = reel_clock_now(CLOCK_MONOTONIC);
	struct reel_recorder_status *status = reel_ledger_lock(ledger);
	bool is_news = strncmp(status->last_error, error->message, sizeof status->last_error - 1) != 0 ||
		       now - ledger->last_note_time >= REPEAT_INTERVAL;
	if (is_news) {
		snprintf(status->last_error, sizeof status->last_error, "%s", error->message);
		ledger->last_note_time = now;
	}
	reel_ledger_unlock(ledger);
	if (is_news)
		reel_note(ledger->observer, "%s", error->message);
	reel_error_free(error);
}

void reel_ledger_fail(struct reel_ledger *ledger, struct reel_error *error)
{
	if (!error)
		return;
	struct reel_recorder_status *status = reel_ledger_lock(ledger);
	if (!ledger->fatal) {
		snprintf(status->last_error, sizeof status->last_error, "%s", error->message);
		ledger->fatal = REEL_TAKE(error);
	}
	reel_ledger_unlock(ledger);
	reel_error_free(error);
}

bool reel_ledger_has_failed(struct reel_ledger *ledger)
{
	reel_ledger_lock(ledger);
	bool has_failed = ledger->fatal;
	reel_ledger_unlock(ledger);
	return has_failed;
}
