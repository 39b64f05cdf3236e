#include "api/handover.h"

#include "os/parallel.h"

static struct reel_error *offer(void *context, struct reel_batch *batch)
{
	struct reel_handover *handover = context;
	pthread_mutex_lock(&handover->lock);
	handover->offered = batch;
	pthread_cond_broadcast(&handover->changed);
	while (handover->offered && !handover->is_cancelled)
		pthread_cond_wait(&handover->changed, &handover->lock);
	bool is_cancelled = handover->is_cancelled;
	pthread_mutex_unlock(&handover->lock);
	return is_cancelled ? reel_error_new(REEL_ERR_CANCELLED, "the reader was closed") : NULL;
}

static void *run_pass(void *context)
{
	struct reel_handover *handover = context;
	struct reel_pass pass = { .order = REEL_ORDER_TIME, .samples_only = true };
	reel_pass_add(&pass, (struct reel_stage){ offer, handover, true });
	struct reel_error *error = reel_query_run(handover->query, &pass);
	pthread_mutex_lock(&handover->lock);
	handover->error = error;
	handover->has_ended = true;
	pthread_cond_broadcast(&handover->changed);
	pthread_mutex_unlock(&handover->lock);
	return NULL;
}

struct reel_error *reel_handover_start(struct reel_handover *handover, struct reel_query *query)
{
	*handover = (struct reel_handover){ .query = query,
					    .lock = PTHREAD_MUTEX_INITIALIZER,
					    .changed = PTHREAD_COND_INITIALIZER };
	REEL_TRY(reel_thread_start(&handover->thread, run_pass, handover));
	handover->is_running = true;
	return NULL;
}

struct reel_error *reel_handover_next(struct reel_handover *handover, const struct reel_batch **batch)
{
	pthread_mutex_lock(&handover->lock);
	if (handover->is_taken)
		handover->offered = NULL;
	pthread_cond_broadcast(&handover->changed);
	while (!handover->offered && !handover->has_ended)
		pthread_cond_wait(&handover->changed, &handover->lock);
	*batch = handover->offered;
	handover->is_taken = *batch;
	struct reel_error *error = REEL_TAKE(handover->error);
	pthread_mutex_unlock(&handover->lock);
	return error;
}

void reel_handover_release(struct reel_handover *handover)
{
	if (!handover->is_running)
		return;
	pthread_mutex_lock(&handover->lock);
	handover->is_cancelled = true;
	pthread_cond_broadcast(&handover->changed);
	pthread_mutex_unlock(&handover->lock);
	pthread_join(handover->thread, NULL);
	reel_error_free(handover->error);
	pthread_cond_destroy(&handover->changed);
	pthread_mutex_destroy(&handover->lock);
}
