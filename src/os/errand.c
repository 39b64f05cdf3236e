#include "os/errand.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/arith.h"
#include "os/parallel.h"

struct reel_error *reel_mailbox_open(struct reel_mailbox *mailbox)
{
	// Descriptor 0 would look like a zeroed mailbox, and is free only if standard input was closed.
	REEL_AUTO_CLOSE int first = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	int fd = first ? reel_take_fd(&first) : eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (fd < 0)
		return reel_error_system(errno, "cannot make an event descriptor");
	*mailbox = (struct reel_mailbox){ .fd = fd };
	pthread_mutex_init(&mailbox->lock, NULL);
	return NULL;
}

void reel_mailbox_wake(struct reel_mailbox *mailbox)
{
	int saved = errno;
	eventfd_write(mailbox->fd, 1);
	errno = saved;
}

void reel_mailbox_post(struct reel_mailbox *mailbox, struct reel_errand *errand)
{
	errand->next = NULL;
	pthread_mutex_lock(&mailbox->lock);
	*(mailbox->first ? &mailbox->last->next : &mailbox->first) = errand;
	mailbox->last = errand;
	pthread_mutex_unlock(&mailbox->lock);
	reel_mailbox_wake(mailbox);
}

void reel_mailbox_run(struct reel_mailbox *mailbox)
{
	// Cleared before the list is taken, so that a post in between leaves the descriptor readable.
	eventfd_t posts;
	eventfd_read(mailbox->fd, &posts);
	pthread_mutex_lock(&mailbox->lock);
	struct reel_errand *next = REEL_TAKE(mailbox->first);
	pthread_mutex_unlock(&mailbox->lock);
	while (next) {
		struct reel_errand *errand = next;
		next = errand->next;
		errand->run(errand);
	}
}

bool reel_mailbox_wait(struct reel_mailbox *mailbox, uint64_t timeout)
{
	struct timespec limit = { (time_t)(timeout / REEL_SECONDS(1)), (long)(timeout % REEL_SECONDS(1)) };
	struct pollfd entry = { .fd = mailbox->fd, .events = POLLIN };
	return ppoll(&entry, 1, timeout == UINT64_MAX ? NULL : &limit, NULL) != 0;
}

void reel_mailbox_close(struct reel_mailbox *mailbox)
{
	if (mailbox->fd <= 0)
		return;
	close(mailbox->fd);
	pthread_mutex_destroy(&mailbox->lock);
	mailbox->fd = 0;
}

static void *work(void *argument)
{
	struct reel_worker *worker = argument;
	while (!worker->is_leaving) {
		if (reel_mailbox_wait(&worker->mailbox, worker->idle ? worker->patience : UINT64_MAX))
			reel_mailbox_run(&worker->mailbox);
		else if (worker->idle)
			worker->idle(worker->context);
	}
	return NULL;
}

struct reel_error *reel_worker_start(struct reel_worker *worker, const char *name)
{
	REEL_TRY(reel_mailbox_open(&worker->mailbox));
	REEL_TRY(reel_thread_start(&worker->thread, work, worker));
	pthread_setname_np(worker->thread, name);
	worker->is_started = true;
	return NULL;
}

static void leave(struct reel_errand *errand)
{
	REEL_CONTAINER(errand, struct reel_worker, farewell)->is_leaving = true;
}

void reel_worker_stop(struct reel_worker *worker)
{
	if (worker->is_started) {
		worker->farewell.run = leave;
		reel_mailbox_post(&worker->mailbox, &worker->farewell);
		pthread_join(worker->thread, NULL);
		worker->is_started = false;
	}
	reel_mailbox_close(&worker->mailbox);
}
