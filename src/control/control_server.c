#include "control/control_server.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/units.h"

enum { MAX_LISTENERS = 2, MAX_CALLS = 64, READ_SIZE = 4096 };

/** For a whole request or a whole reply, so that a byte now and then keeps no connection alive. */
#define CLIENT_PATIENCE REEL_SECONDS(5)

enum call_state {
	CALL_READING,
	CALL_SERVING, // The handler has it, so it must not be freed.
	CALL_WRITING,
	CALL_AWAITING_EXIT,
};

struct reel_call {
	struct reel_polled polled;
	struct reel_server *server; // Borrowed.
	enum call_state state;
	uint64_t deadline;
	struct reel_buffer request, reply;
};

struct listener {
	struct reel_polled polled;
	struct reel_server *server; // Borrowed.
	struct reel_socket_name name;
};

struct reel_server {
	struct reel_poller *poller; // Borrowed.
	gid_t group;
	reel_serve_fn *serve;
	void *context;
	struct listener listeners[MAX_LISTENERS];
	size_t listener_count;
	struct reel_call *calls[MAX_CALLS]; // Owned; NULL is a free place.
	uint64_t rejected;
};

static void drop(struct reel_call *call)
{
	for (size_t i = 0; i < MAX_CALLS; i++)
		if (call->server->calls[i] == call)
			call->server->calls[i] = NULL;
	reel_poller_close(call->server->poller, &call->polled);
	reel_buffer_release(&call->request);
	reel_buffer_release(&call->reply);
	free(call);
}

static void enter(struct reel_call *call, enum call_state state)
{
	call->state = state;
	call->deadline = reel_clock_now(CLOCK_MONOTONIC) + CLIENT_PATIENCE;
}

/* Replies */

static void put_outcome(struct reel_buffer *reply, const struct reel_error *error)
{
	reel_message_begin(reply, error ? "error" : "ok");
	if (error) {
		reel_message_text(reply, "code", error->code == REEL_ERR_USAGE ? "usage" : "failed");
		reel_message_text(reply, "message", error->message);
	}
	reel_message_end(reply);
}

static void write_reply(struct reel_call *call)
{
	ssize_t sent = send(call->polled.fd, call->reply.data, call->reply.size, MSG_NOSIGNAL | MSG_DONTWAIT);
	bool is_broken = sent < 0 && errno != EAGAIN && errno != EINTR;
	if (sent > 0)
		reel_buffer_consume(&call->reply, (size_t)sent);
	bool is_over = is_broken || !call->reply.size;
	REEL_AUTO(reel_error) error = is_over ? NULL : reel_poller_set(call->server->poller, &call->polled, POLLOUT);
	if (is_over || error)
		drop(call);
}

struct reel_buffer *reel_call_reply(struct reel_call *call)
{
	return &call->reply;
}

void reel_call_finish(struct reel_call *call, struct reel_error *error)
{
	put_outcome(&call->reply, error);
	reel_error_free(error);
	enter(call, CALL_WRITING);
	if (call->reply.failed)
		drop(call);
	else
		write_reply(call);
}

void reel_call_finish_at_exit(struct reel_call *call)
{
	call->state = CALL_AWAITING_EXIT;
}

/** A last word to a client that gets no more of our time. Consumes `error`. */
static void turn_away(struct reel_server *server, int fd, struct reel_error *error)
{
	REEL_LOCAL(reel_buffer) reply = { 0 };
	put_outcome(&reply, error);
	reel_error_free(error);
	send(fd, reply.data, reply.size, MSG_NOSIGNAL | MSG_DONTWAIT);
	server->rejected++;
}

static void reject(struct reel_call *call, struct reel_error *error)
{
	turn_away(call->server, call->polled.fd, error);
	drop(call);
}

/* Requests */

static void take_request(struct reel_call *call, size_t length)
{
	// The handler may finish the call, and so free it, while it still reads the request.
	REEL_LOCAL(reel_buffer) line = call->request;
	call->request = (struct reel_buffer){ 0 };
	struct reel_message request;
	struct reel_error *error = reel_message_parse((char *)line.data, length, &request);
	if (error || (error = reel_poller_set(call->server->poller, &call->polled, 0))) {
		reject(call, error);
		return;
	}
	call->state = CALL_SERVING;
	call->server->serve(call->server->context, call, &request);
}

static void read_request(struct reel_call *call)
{
	struct reel_buffer *request = &call->request;
	size_t wanted = REEL_MIN((size_t)READ_SIZE, REEL_CONTROL_MAX_LINE - request->size);
	uint8_t *room = reel_buffer_room(request, wanted);
	if (!room) {
		reject(call, reel_error_nomem());
		return;
	}
	ssize_t got = recv(call->polled.fd, room, wanted, MSG_DONTWAIT);
	if (got < 0 && (errno == EAGAIN || errno == EINTR))
		return;
	if (got <= 0) {
		if (request->size)
			reject(call, reel_error_new(REEL_ERR_USAGE, "a request must end with a line feed"));
		else
			drop(call); // Somebody only wanted to know whether we are alive.
		return;
	}
	request->size += (size_t)got;
	const uint8_t *end = memchr(room, '\n', (size_t)got);
	if (end)
		take_request(call, (size_t)(end - request->data));
	else if (request->size == REEL_CONTROL_MAX_LINE)
		reject(call, reel_error_new(REEL_ERR_USAGE, "a request has at most %d bytes", REEL_CONTROL_MAX_LINE));
}

static void call_ready(struct reel_polled *polled, short revents)
{
	(void)revents;
	struct reel_call *call = REEL_CONTAINER(polled, struct reel_call, polled);
	if (call->state == CALL_READING)
		read_request(call);
	else
		write_reply(call);
}

/* Connections */

static bool waits_for_client(const struct reel_call *call)
{
	return call->state == CALL_READING || call->state == CALL_WRITING;
}

static void give_up_on(struct reel_call *call)
{
	if (call->state == CALL_READING) {
		reject(call, reel_error_new(REEL_ERR_LIMIT, "the request came too slowly"));
	} else {
		call->server->rejected++;
		drop(call);
	}
}

/** When all places are taken, the slowest client makes way: idle connections cannot lock others out. */
static struct reel_call **make_room(struct reel_server *server)
{
	struct reel_call **slowest = NULL;
	for (struct reel_call **place = server->calls; place < server->calls + MAX_CALLS; place++) {
		if (!*place)
			return place;
		if (waits_for_client(*place) && (!slowest || (*place)->deadline < (*slowest)->deadline))
			slowest = place;
	}
	if (slowest)
		give_up_on(*slowest);
	return slowest;
}

static struct reel_error *admit(struct reel_server *server, int *fd)
{
	if (!reel_socket_peer_is_allowed(*fd, server->group))
		return reel_error_new(REEL_ERR_SYSTEM, "only the owner and the configured group may connect");
	struct reel_call **place = make_room(server);
	if (!place)
		return reel_error_new(REEL_ERR_LIMIT, "%d requests are under way; try again later", MAX_CALLS);
	REEL_AUTO_FREE struct reel_call *call = malloc(sizeof *call);
	REEL_TRY_ALLOC(call);
	*call = (struct reel_call){ .polled = { .fd = *fd, .ready = call_ready }, .server = server };
	enter(call, CALL_READING);
	REEL_TRY(reel_poller_set(server->poller, &call->polled, POLLIN));
	*fd = -1;
	*place = REEL_TAKE(call);
	return NULL;
}

static void listener_ready(struct reel_polled *polled, short revents)
{
	(void)revents;
	struct reel_server *server = REEL_CONTAINER(polled, struct listener, polled)->server;
	REEL_AUTO_CLOSE int fd = accept4(polled->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (fd < 0) {
		// Out of descriptors, the listener would stay ready and spin. The next tick tries again.
		if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED)
			reel_error_free(reel_poller_set(server->poller, polled, 0));
		return;
	}
	struct reel_error *error = admit(server, &fd);
	if (error)
		turn_away(server, fd, error);
}

struct reel_error *reel_server_new(struct reel_poller *poller, gid_t group, reel_serve_fn *serve, void *context,
				   struct reel_server **server)
{
	REEL_TRY_ALLOC(*server = malloc(sizeof **server));
	**server = (struct reel_server){ .poller = poller, .group = group, .serve = serve, .context = context };
	return NULL;
}

static void close_listener(struct listener *listener)
{
	reel_socket_name_release(&listener->name);
	reel_poller_close(listener->server->poller, &listener->polled);
}

struct reel_error *reel_server_listen(struct reel_server *server, const char *path)
{
	if (server->listener_count == MAX_LISTENERS)
		return reel_error_new(REEL_ERR_LIMIT, "a server has at most %d sockets", MAX_LISTENERS);
	struct listener *listener = &server->listeners[server->listener_count];
	*listener = (struct listener){ .polled = { .fd = -1, .ready = listener_ready }, .server = server };
	struct reel_error *error = reel_socket_listen(path, server->group, &listener->name, &listener->polled.fd);
	if (error || (error = reel_poller_set(server->poller, &listener->polled, POLLIN))) {
		close_listener(listener);
		return error;
	}
	server->listener_count++;
	return NULL;
}

void reel_server_tick(struct reel_server *server)
{
	uint64_t now = reel_clock_now(CLOCK_MONOTONIC);
	for (size_t i = 0; i < MAX_CALLS; i++)
		if (server->calls[i] && waits_for_client(server->calls[i]) && now > server->calls[i]->deadline)
			give_up_on(server->calls[i]);
	for (size_t i = 0; i < server->listener_count; i++)
		reel_error_free(reel_poller_set(server->poller, &server->listeners[i].polled, POLLIN));
}

uint64_t reel_server_rejected(const struct reel_server *server)
{
	return server->rejected;
}

void reel_server_stop_listening(struct reel_server *server)
{
	while (server && server->listener_count)
		close_listener(&server->listeners[--server->listener_count]);
}

void reel_server_free(struct reel_server *server)
{
	if (!server)
		return;
	reel_server_stop_listening(server);
	for (size_t i = 0; i < MAX_CALLS; i++) {
		struct reel_call *call = server->calls[i];
		if (call && call->state == CALL_AWAITING_EXIT)
			reel_call_finish(call, NULL);
		else if (call && call->state != CALL_WRITING)
			reel_call_finish(call, reel_error_new(REEL_ERR_CANCELLED, "it stopped before it could answer"));
		if (server->calls[i])
			drop(server->calls[i]);
	}
	free(server);
}
