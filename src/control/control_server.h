/* Takes control requests, one a connection. It never blocks, so no client can hold up recording. For one thread. */
#pragma once

#include "control/control_message.h"
#include "control/control_socket.h"
#include "os/poller.h"

struct reel_server;
/** A request that has not been answered. It stays valid until then, even if its client has gone. */
struct reel_call;

/** Must see to it that reel_call_finish is called, now or later. The request lasts for this callback. */
typedef void reel_serve_fn(void *context, struct reel_call *call, const struct reel_message *request);

/** `group` may connect besides the owner; or REEL_NO_GROUP. The poller outlives the server. */
struct reel_error *reel_server_new(struct reel_poller *poller, gid_t group, reel_serve_fn *serve, void *context,
				   struct reel_server **server);
/** As reel_socket_listen. It can be called twice. */
struct reel_error *reel_server_listen(struct reel_server *server, const char *path);
/** Drops clients that are too slow. Call it at least once a second. */
void reel_server_tick(struct reel_server *server);
/** Connections that were refused, malformed, oversized or too slow. */
uint64_t reel_server_rejected(const struct reel_server *server);
/** Removes the sockets. `server` may be NULL. */
void reel_server_stop_listening(struct reel_server *server);
/** Removes the sockets, and then answers the calls that are left: with success if they asked to wait for that. */
void reel_server_free(struct reel_server *server);
REEL_DEFINE_AUTO(reel_server)

/** Where to write the lines of the reply. */
struct reel_buffer *reel_call_reply(struct reel_call *call);
/** Adds the last line and sends the reply. Consumes `error`, which is NULL for success. */
void reel_call_finish(struct reel_call *call, struct reel_error *error);
/** Leaves the call to be finished when the server is freed. */
void reel_call_finish_at_exit(struct reel_call *call);
