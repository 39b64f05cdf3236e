#include "waits/wait_worker.h"

#include "recorder/stacks/unwinder.h"

#define BUDGET_BURST REEL_MS(250)

enum { BUDGET_PERCENT = 5 };

static void poll_throttling(struct reel_wait_worker *worker)
{
	REEL_LOCAL(reel_buffer) notes = { 0 };
	if (!reel_throttle_watch_poll(&worker->throttling, reel_recorder_now(worker->recorder),
				      worker->active_pids.items, worker->active_pids.count, &notes))
		reel_recorder_report(worker->recorder, reel_error_nomem());
	else if (notes.size) // They are refused only once the recorder has stopped.
		reel_error_free(reel_recorder_inject(worker->recorder, reel_buffer_bytes(&notes)));
}

static int oldest_first(const void *left, const void *right)
{
	const struct reel_wait_request *a = left, *b = right;
	return REEL_COMPARE(a->since, b->since);
}

static void run_job(struct reel_work *work)
{
	struct reel_wait_worker *worker = REEL_CONTAINER(work, struct reel_wait_worker, work);
	bool is_awaited = worker->is_awaited;
	if (worker->active_pids.count)
		poll_throttling(worker);
	// Where the budget runs out, a stall must not lose its turn to threads that sleep briefly.
	reel_vec_sort(&worker->requests, oldest_first);
	REEL_EACH(request, &worker->requests) {
		uint64_t debt = reel_time_budget_debt(&worker->budget);
		if (atomic_load(&worker->is_stopping) || debt > BUDGET_BURST)
			break;
		// While the budget is short, only a thread that waits at a new place is read in full.
		if (debt < BUDGET_BURST / 2)
			request->place = 0;
		else if (request->is_brief)
			continue;
		uint64_t cost = reel_wait_reader_read(worker->reader, request);
		reel_time_budget_spend(&worker->budget, is_awaited ? 0 : cost);
	}
	reel_unwinder_tidy(reel_recorder_unwinder(worker->recorder));
	atomic_store(&worker->is_busy, false);
	if (is_awaited)
		reel_work_queue_wake(&worker->done);
}

struct reel_error *reel_wait_worker_start(struct reel_wait_worker *worker,
					  const struct reel_wait_reader_options *options)
{
	worker->recorder = options->recorder;
	worker->work.run = run_job;
	worker->budget = (struct reel_time_budget){ .percent = BUDGET_PERCENT };
	worker->throttling.event = reel_meta_find_event(options->event->meta, REEL_THROTTLE_EVENT);
	worker->throttling.mount = reel_cgroup_mount_find("cpu");
	REEL_TRY(reel_wait_reader_new(options, &worker->reader));
	REEL_TRY(reel_work_queue_open(&worker->done));
	return reel_worker_start(&worker->thread, "reel-waits");
}

void reel_wait_worker_post(struct reel_wait_worker *worker, uint64_t patience)
{
	worker->is_awaited = patience;
	atomic_store(&worker->is_busy, true);
	reel_work_queue_post(&worker->thread.queue, &worker->work);
	if (patience)
		reel_work_queue_wait(&worker->done, patience);
}

void reel_wait_worker_clear(struct reel_wait_worker *worker)
{
	REEL_EACH(request, &worker->requests)
		reel_maps_drop(request->maps);
	worker->requests.count = worker->active_pids.count = 0;
}

void reel_wait_worker_stop(struct reel_wait_worker *worker)
{
	atomic_store(&worker->is_stopping, true);
	reel_worker_stop(&worker->thread);
	reel_wait_worker_clear(worker);
}

void reel_wait_worker_release(struct reel_wait_worker *worker)
{
	reel_wait_worker_stop(worker);
	reel_work_queue_close(&worker->done);
	reel_wait_reader_free(worker->reader);
	reel_throttle_watch_release(&worker->throttling);
	reel_vec_release(&worker->requests);
	reel_vec_release(&worker->active_pids);
}
