/* Control sockets in the file system: where they lie, how they are found, and who may use them. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/vec.h"

#define REEL_NO_GROUP ((gid_t)-1)
/** The socket's name inside the daemon's base folder. */
#define REEL_DAEMON_SOCKET "control"

/** A name that we bound, and remove again. */
struct reel_socket_name {
	int folder; // Owned.
	char *path; // Owned; absolute. NULL while there is none.
	ino_t inode;
};

/** A group's name or number. */
struct reel_error *reel_socket_parse_group(const char *text, gid_t *group);
/**
 * Listens at `path`, or if that is NULL, as PID.sock in this user's runtime folder, where reel_socket_find looks.
 * It replaces a socket that nobody listens on, and nothing else. A path may be longer than sockaddr_un allows.
 */
struct reel_error *reel_socket_listen(const char *path, gid_t group, struct reel_socket_name *name, int *fd);
void reel_socket_name_release(struct reel_socket_name *name);
/** Whether the peer is root, this user, or a member of `group`. */
bool reel_socket_peer_is_allowed(int fd, gid_t group);
/** Connects without blocking. -1 and errno on failure; EAGAIN means that the listener's queue is full. */
int reel_socket_connect(int folder, const char *path);

struct reel_socket_found {
	char *path; // Owned.
	pid_t pid;
};

struct reel_sockets {
	REEL_VEC(struct reel_socket_found) found; // By pid.
};

/** The live sockets that we may use, in this user's runtime folder and in root's. */
struct reel_error *reel_socket_find(struct reel_sockets *sockets);
void reel_sockets_release(struct reel_sockets *sockets);
