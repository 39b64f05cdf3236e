#include "api/batch_iterator.h"

#include "os/parallel.h"

static struct reel_error *offer(void *context, struct reel_batch *batch)
{
	struct reel_batch_iterator *iterator = context;
	pthread_mutex_lock(&iterator->lock);
	iterator->offered = batch;
	pthread_cond_broadcast(&iterator->changed);
	while (iterator->offered && !iterator->is_cancelled)
		pthread_cond_wait(&iterator->changed, &iterator->lock);
	bool is_cancelled = iterator->is_cancelled;
	pthread_mutex_unlock(&iterator->lock);
	return is_cancelled ? reel_error_new(REEL_ERR_CANCELLED, "the reader was closed") : NULL;
}

static void *run_pass(void *context)
{
	struct reel_batch_iterator *iterator = context;
	struct reel_pass pass = { .order = REEL_ORDER_TIME, .samples_only = true };
	reel_pass_add(&pass, (struct reel_stage){ offer, iterator, true });
	struct reel_error *error = reel_query_run(iterator->query, &pass);
	pthread_mutex_lock(&iterator->lock);
	iterator->error = error;
	iterator->has_ended = true;
	pthread_cond_broadcast(&iterator->changed);
	pthread_mutex_unlock(&iterator->lock);
	return NULL;
}

struct reel_error *reel_batch_iterator_start(struct reel_batch_iterator *iterator, struct reel_query *query)
{
	*iterator = (struct reel_batch_iterator){ .query = query,
						  .lock = PTHREAD_MUTEX_INITIALIZER,
						  .changed = PTHREAD_COND_INITIALIZER };
	REEL_TRY(reel_thread_start(&iterator->thread, run_pass, iterator));
	iterator->is_running = true;
	return NULL;
}

struct reel_error *reel_batch_iterator_next(struct reel_batch_iterator *iterator, const struct reel_batch **batch)
{
	pthread_mutex_lock(&iterator->lock);
	if (iterator->is_taken)
		iterator->offered = NULL;
	pthread_cond_broadcast(&iterator->changed);
	while (!iterator->offered && !iterator->has_ended)
		pthread_cond_wait(&iterator->changed, &iterator->lock);
	*batch = iterator->offered;
	iterator->is_taken = *batch;
	struct reel_error *error = REEL_TAKE(iterator->error);
	pthread_mutex_unlock(&iterator->lock);
	return error;
}

void reel_batch_iterator_release(struct reel_batch_iterator *iterator)
{
	if (!iterator->is_running)
		return;
	pthread_mutex_lock(&iterator->lock);
	iterator->is_cancelled = true;
	pthread_cond_broadcast(&iterator->changed);
	pthread_mutex_unlock(&iterator->lock);
	pthread_join(iterator->thread, NULL);
	reel_error_free(iterator->error);
	pthread_cond_destroy(&iterator->changed);
	pthread_mutex_destroy(&iterator->lock);
}
