#include "os/poller.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { CALLBACKS_PER_DISPATCH = 64 };

_Static_assert(POLLIN == EPOLLIN && POLLOUT == EPOLLOUT && POLLPRI == EPOLLPRI && POLLERR == EPOLLERR &&
		       POLLHUP == EPOLLHUP,
	       "poll's flags are passed to epoll as they are");

struct reel_error *reel_poller_open(struct reel_poller *poller)
{
	poller->fd = epoll_create1(EPOLL_CLOEXEC);
	return poller->fd < 0 ? reel_error_system(errno, "cannot create an epoll set") : NULL;
}

void reel_poller_release(struct reel_poller *poller)
{
	if (poller->fd >= 0)
		close(reel_take_fd(&poller->fd));
}

struct reel_error *reel_poller_set(struct reel_poller *poller, struct reel_polled *polled, short events)
{
	if (events == polled->events)
		return NULL;
	struct epoll_event event = { .events = (uint16_t)events, .data.ptr = polled };
	int operation = !events ? EPOLL_CTL_DEL : polled->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
	if (epoll_ctl(poller->fd, operation, polled->fd, &event))
		return reel_error_system(errno, "cannot watch descriptor %d", polled->fd);
	polled->events = events;
	return NULL;
}

void reel_poller_close(struct reel_poller *poller, struct reel_polled *polled)
{
	if (polled->fd < 0)
		return;
	// Closing alone would leave it in the set while a child that was just forked still has a copy.
	reel_error_free(reel_poller_set(poller, polled, 0));
	close(reel_take_fd(&polled->fd));
	polled->events = 0;
}

void reel_poller_dispatch(struct reel_poller *poller)
{
	// One at a time, since a callback may free a member that would come later in the same list.
	struct epoll_event event;
	for (int i = 0; i < CALLBACKS_PER_DISPATCH && epoll_wait(poller->fd, &event, 1, 0) == 1; i++) {
		struct reel_polled *polled = event.data.ptr;
		polled->ready(polled, (short)event.events);
	}
}
