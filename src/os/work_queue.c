#include "os/work_queue.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/arith.h"
#include "os/parallel.h"

struct reel_error *reel_work_queue_open(struct reel_work_queue *queue)
{
	// Descriptor 0 would look like a zeroed queue, and is free only if standard input was closed.
	REEL_AUTO_CLOSE int first = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	int fd = first ? reel_take_fd(&first) : eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (fd < 0)
		return reel_error_system(errno, "cannot make an event descriptor");
	*queue = (struct reel_work_queue){ .fd = fd };
	pthread_mutex_init(&queue->lock, NULL);
	return NULL;
}

void reel_work_queue_wake(struct reel_work_queue *queue)
{
	int saved = errno;
	eventfd_write(queue->fd, 1);
	errno = saved;
}

void reel_work_queue_post(struct reel_work_queue *queue, struct reel_work *work)
{
	work->next = NULL;
	pthread_mutex_lock(&queue->lock);
	*(queue->first ? &queue->last->next : &queue->first) = work;
	queue->last = work;
	pthread_mutex_unlock(&queue->lock);
	reel_work_queue_wake(queue);
}

void reel_work_queue_run(struct reel_work_queue *queue)
{
	// Cleared before the list is taken, so that a post in between leaves the descriptor readable.
	eventfd_t posts;
	eventfd_read(queue->fd, &posts);
	pthread_mutex_lock(&queue->lock);
	struct reel_work *next = REEL_TAKE(queue->first);
	pthread_mutex_unlock(&queue->lock);
	while (next) {
		struct reel_work *work = next;
		next = work->next;
		work->run(work);
	}
}

bool reel_work_queue_wait(struct reel_work_queue *queue, uint64_t timeout)
{
	struct timespec limit = { (time_t)(timeout / REEL_SECONDS(1)), (long)(timeout % REEL_SECONDS(1)) };
	struct pollfd entry = { .fd = queue->fd, .events = POLLIN };
	return ppoll(&entry, 1, timeout == UINT64_MAX ? NULL : &limit, NULL) != 0;
}

void reel_work_queue_close(struct reel_work_queue *queue)
{
	if (queue->fd <= 0)
		return;
	close(queue->fd);
	pthread_mutex_destroy(&queue->lock);
	queue->fd = 0;
}

static void *work(void *argument)
{
	struct reel_worker *worker = argument;
	while (!worker->is_leaving) {
		if (reel_work_queue_wait(&worker->queue, worker->idle ? worker->patience : UINT64_MAX))
			reel_work_queue_run(&worker->queue);
		else if (worker->idle)
			worker->idle(worker->context);
	}
	return NULL;
}

struct reel_error *reel_worker_start(struct reel_worker *worker, const char *name)
{
	REEL_TRY(reel_work_queue_open(&worker->queue));
	REEL_TRY(reel_thread_start(&worker->thread, work, worker));
	pthread_setname_np(worker->thread, name);
	worker->is_started = true;
	return NULL;
}

static void leave(struct reel_work *work)
{
	REEL_CONTAINER(work, struct reel_worker, last_work)->is_leaving = true;
}

void reel_worker_stop(struct reel_worker *worker)
{
	if (worker->is_started) {
		worker->last_work.run = leave;
		reel_work_queue_post(&worker->queue, &worker->last_work);
		pthread_join(worker->thread, NULL);
		worker->is_started = false;
	}
	reel_work_queue_close(&worker->queue);
}
