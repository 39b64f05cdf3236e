/* What other threads and the hooks have asked of a recorder, until its thread gets to it. */
#pragma once

#include "recorder/files/after_save.h"

struct reel_request {
	uint64_t ticket;
	struct reel_range range;
	struct reel_buffer records;
	char *path; // Owned; or NULL.
	struct reel_save_callback waiter;
};

/** Any thread may make any call. */
struct reel_requests {
	pthread_mutex_t lock;
	REEL_VEC(struct reel_request) waiting; // In the order of their tickets.
	struct reel_buffer injected;
	uint64_t last_ticket;
	bool is_closed;
};

void reel_requests_init(struct reel_requests *requests);
void reel_requests_release(struct reel_requests *requests);

/** `range` has both of its times filled in. */
struct reel_error *reel_requests_add(struct reel_requests *requests, const struct reel_snapshot_request *asked,
				     struct reel_range range, uint64_t *ticket);
void reel_requests_move_end(struct reel_requests *requests, uint64_t ticket, uint64_t end);
struct reel_error *reel_requests_amend(struct reel_requests *requests, uint64_t ticket, struct reel_bytes records);
struct reel_error *reel_requests_inject(struct reel_requests *requests, struct reel_bytes records);
/** From now on, all that is asked fails. */
void reel_requests_close(struct reel_requests *requests);

/** The earliest start and the earliest end, each UINT64_MAX if none is waiting. `count` may be NULL. */
struct reel_range reel_requests_earliest(struct reel_requests *requests, size_t *count);
/** Moves out the oldest request that ends by `time`. False if there is none. */
bool reel_requests_take(struct reel_requests *requests, uint64_t time, struct reel_request *request);
/** Moves the injected records into an empty buffer. */
void reel_requests_take_injected(struct reel_requests *requests, struct reel_buffer *records);
void reel_request_release(struct reel_request *request);
