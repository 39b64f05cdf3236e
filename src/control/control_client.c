#include "control/control_client.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/units.h"
#include "control/control_socket.h"

enum { READ_SIZE = 16384, RETRY_MS = 10, POLL_MS = 100 };
#define MAX_REPLY REEL_MIB(4)

void reel_reply_release(struct reel_reply *reply)
{
	reel_vec_release(&reply->lines);
	reel_arena_release(&reply->texts);
}

struct reel_error *reel_client_send(int folder, const char *path, const struct reel_buffer *request, int *fd)
{
	REEL_TRY(reel_buffer_check(request));
	if (request->size > REEL_CONTROL_MAX_LINE)
		return reel_error_new(REEL_ERR_USAGE, "a request has at most %d bytes", REEL_CONTROL_MAX_LINE);
	*fd = reel_socket_connect(folder, path);
	if (*fd < 0) {
		int cause = errno;
		struct reel_error *error = reel_error_system(cause, "cannot connect to %s", path);
		if (cause == EACCES)
			return reel_error_remedy(error, "only its owner and its configured group may");
		return cause == ENOENT || cause == ECONNREFUSED ? reel_error_remedy(error, "nothing is running there") :
								  error;
	}
	// A new socket has room for a whole request. If the server has turned us away already, its reply says why.
	if (send(*fd, request->data, request->size, MSG_NOSIGNAL) < 0 && errno != EPIPE && errno != ECONNRESET)
		return reel_error_system(errno, "cannot send to %s", path);
	return NULL;
}

struct reel_error *reel_client_receive(int fd, struct reel_buffer *received, bool *is_complete)
{
	uint8_t *room = reel_buffer_room(received, READ_SIZE);
	REEL_TRY_ALLOC(room);
	ssize_t got = recv(fd, room, READ_SIZE, MSG_DONTWAIT);
	*is_complete = got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR);
	if (got > 0)
		received->size += (size_t)got;
	if (received->size > MAX_REPLY)
		return reel_error_new(REEL_ERR_LIMIT, "the reply is larger than %s", reel_format_size(MAX_REPLY).text);
	return NULL;
}

static struct reel_error *error_in(const struct reel_message *line)
{
	const char *code = reel_message_get(line, "code"), *message = reel_message_get(line, "message");
	return reel_error_new(code && !strcmp(code, "usage") ? REEL_ERR_USAGE : REEL_ERR_SYSTEM, "%s",
			      message ? message : "the request failed");
}

struct reel_error *reel_client_decode(const struct reel_buffer *received, struct reel_reply *reply)
{
	char *at = reel_arena_string(&reply->texts, received->size ? (const char *)received->data : "", received->size);
	REEL_TRY_ALLOC(at);
	const char *limit = at + received->size;
	for (char *end; (end = memchr(at, '\n', (size_t)(limit - at))); at = end + 1) {
		struct reel_message line;
		REEL_AUTO(reel_error) malformed = reel_message_parse(at, (size_t)(end - at), &line);
		if (malformed)
			return reel_error_new(REEL_ERR_CORRUPT, "the reply is not understood: %s", malformed->message);
		if (reel_message_is(&line, "ok"))
			return NULL;
		if (reel_message_is(&line, "error"))
			return error_in(&line);
		REEL_TRY_ALLOC(reel_vec_push(&reply->lines, line));
	}
	return reel_error_new(REEL_ERR_SYSTEM, "it ended before it had answered");
}

struct reel_error *reel_client_call(const char *path, const struct reel_buffer *request, uint64_t timeout,
				    struct reel_reply *reply)
{
	uint64_t deadline = timeout ? reel_add_saturating(reel_clock_now(CLOCK_MONOTONIC), timeout) : UINT64_MAX;
	REEL_AUTO_CLOSE int fd = -1;
	REEL_LOCAL(reel_buffer) received = { 0 };
	for (bool is_complete = false; !is_complete;) {
		if (reel_clock_now(CLOCK_MONOTONIC) > deadline)
			return reel_error_new(REEL_ERR_LIMIT, "no answer from %s in %s", path,
					      reel_format_duration(timeout).text);
		if (fd < 0) {
			struct reel_error *error = reel_client_send(AT_FDCWD, path, request, &fd);
			if (error && error->errnum != EAGAIN)
				return error;
			reel_error_free(error);
		}
		if (poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, fd < 0 ? RETRY_MS : POLL_MS) > 0)
			REEL_TRY(reel_client_receive(fd, &received, &is_complete));
	}
	return reel_client_decode(&received, reply);
}
