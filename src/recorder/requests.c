#include "recorder/requests.h"

enum { MAX_WAITING = 1024 };

void reel_requests_init(struct reel_requests *requests)
{
	*requests = (struct reel_requests){ 0 };
	pthread_mutex_init(&requests->lock, NULL);
}

void reel_request_release(struct reel_request *request)
{
	reel_buffer_release(&request->records);
	free(REEL_TAKE(request->path));
}

void reel_requests_release(struct reel_requests *requests)
{
	REEL_EACH(request, &requests->waiting)
		reel_request_release(request);
	reel_vec_release(&requests->waiting);
	reel_buffer_release(&requests->injected);
	pthread_mutex_destroy(&requests->lock);
}

static struct reel_error *closed(void)
{
	return reel_error_new(REEL_ERR_CANCELLED, "the recorder has stopped");
}

/** Under the lock. */
static struct reel_error *enqueue(struct reel_requests *requests, struct reel_request *request, uint64_t *ticket)
{
	if (requests->is_closed)
		return closed();
	if (requests->waiting.count >= MAX_WAITING)
		return reel_error_new(REEL_ERR_LIMIT, "%d snapshots are waiting already", MAX_WAITING);
	request->ticket = ++requests->last_ticket;
	REEL_TRY_ALLOC(reel_vec_push(&requests->waiting, *request));
	if (ticket)
		*ticket = request->ticket;
	*request = (struct reel_request){ 0 };
	return NULL;
}

struct reel_error *reel_requests_add(struct reel_requests *requests, const struct reel_snapshot_request *asked,
				     struct reel_range range, uint64_t *ticket)
{
	REEL_LOCAL(reel_request) request = { .range = range, .waiter = { asked->done, asked->context } };
	if (asked->records.size)
		reel_buffer_add(&request.records, asked->records.data, asked->records.size);
	REEL_TRY(reel_buffer_check(&request.records));
	REEL_TRY_ALLOC(!asked->path || (request.path = strdup(asked->path)));
	pthread_mutex_lock(&requests->lock);
	struct reel_error *error = enqueue(requests, &request, ticket);
	pthread_mutex_unlock(&requests->lock);
	return error;
}

void reel_requests_move_end(struct reel_requests *requests, uint64_t ticket, uint64_t end)
{
	pthread_mutex_lock(&requests->lock);
	REEL_EACH(request, &requests->waiting)
		if (request->ticket == ticket)
			request->range.end = end;
	pthread_mutex_unlock(&requests->lock);
}

struct reel_error *reel_requests_amend(struct reel_requests *requests, uint64_t ticket, struct reel_bytes records)
{
	REEL_LOCAL(reel_buffer) copy = { 0 };
	reel_buffer_add(&copy, records.data, records.size);
	REEL_TRY(reel_buffer_check(&copy));
	pthread_mutex_lock(&requests->lock);
	REEL_EACH(request, &requests->waiting) {
		if (request->ticket == ticket) {
			struct reel_buffer old = request->records;
			request->records = copy;
			copy = old;
		}
	}
	pthread_mutex_unlock(&requests->lock);
	return NULL;
}

struct reel_error *reel_requests_inject(struct reel_requests *requests, struct reel_bytes records)
{
	pthread_mutex_lock(&requests->lock);
	bool is_closed = requests->is_closed;
	if (!is_closed)
		reel_buffer_add(&requests->injected, records.data, records.size);
	bool has_failed = requests->injected.failed;
	pthread_mutex_unlock(&requests->lock);
	return is_closed ? closed() : has_failed ? reel_error_nomem() : NULL;
}

void reel_requests_close(struct reel_requests *requests)
{
	pthread_mutex_lock(&requests->lock);
	requests->is_closed = true;
	pthread_mutex_unlock(&requests->lock);
}

struct reel_range reel_requests_earliest(struct reel_requests *requests, size_t *count)
{
	struct reel_range earliest = { UINT64_MAX, UINT64_MAX };
	pthread_mutex_lock(&requests->lock);
	REEL_EACH(request, &requests->waiting) {
		earliest.start = REEL_MIN(earliest.start, request->range.start);
		earliest.end = REEL_MIN(earliest.end, request->range.end);
	}
	if (count)
		*count = requests->waiting.count;
	pthread_mutex_unlock(&requests->lock);
	return earliest;
}

bool reel_requests_take(struct reel_requests *requests, uint64_t time, struct reel_request *request)
{
	pthread_mutex_lock(&requests->lock);
	struct reel_request *waiting = requests->waiting.items;
	size_t at = 0, count = requests->waiting.count;
	while (at < count && waiting[at].range.end > time)
		at++;
	if (at < count) {
		*request = waiting[at];
		memmove(waiting + at, waiting + at + 1, (--requests->waiting.count - at) * sizeof *waiting);
	}
	pthread_mutex_unlock(&requests->lock);
	return at < count;
}

void reel_requests_take_injected(struct reel_requests *requests, struct reel_buffer *records)
{
	pthread_mutex_lock(&requests->lock);
	*records = requests->injected;
	requests->injected = (struct reel_buffer){ 0 };
	pthread_mutex_unlock(&requests->lock);
}
