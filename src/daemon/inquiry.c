#include "daemon/inquiry.h"

void reel_inquiry_cancel(struct reel_inquiry *inquiry)
{
	if (inquiry->poller)
		reel_poller_close(inquiry->poller, &inquiry->polled);
	reel_buffer_release(&inquiry->received);
	inquiry->received = (struct reel_buffer){ 0 };
	inquiry->poller = NULL;
}

static void on_ready(struct reel_polled *polled, short revents)
{
	(void)revents;
	struct reel_inquiry *inquiry = REEL_CONTAINER(polled, struct reel_inquiry, polled);
	bool is_complete = false;
	REEL_AUTO(reel_error) error = reel_client_receive(polled->fd, &inquiry->received, &is_complete);
	if (!error && !is_complete)
		return;
	REEL_LOCAL(reel_reply) reply = { 0 };
	if (!error)
		error = reel_client_decode(&inquiry->received, &reply);
	reel_inquiry_cancel(inquiry);
	inquiry->answer(inquiry, &reply, error);
}

struct reel_error *reel_inquiry_start(struct reel_inquiry *inquiry, struct reel_poller *poller, int folder,
				      const char *socket, const struct reel_buffer *request, reel_answer_fn *answer)
{
	inquiry->polled = (struct reel_polled){ .fd = -1, .ready = on_ready };
	inquiry->poller = poller;
	inquiry->answer = answer;
	struct reel_error *error = reel_client_send(folder, socket, request, &inquiry->polled.fd);
	if (error || (error = reel_poller_set(poller, &inquiry->polled, POLLIN)))
		reel_inquiry_cancel(inquiry);
	return error;
}

bool reel_inquiry_expire(struct reel_inquiry *inquiry, uint64_t now)
{
	if (!inquiry->poller || now < inquiry->deadline)
		return false;
	REEL_AUTO(reel_error) error = reel_error_new(REEL_ERR_LIMIT, "it does not answer");
	reel_inquiry_cancel(inquiry);
	inquiry->answer(inquiry, &(struct reel_reply){ 0 }, error);
	return true;
}
