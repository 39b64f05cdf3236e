/* Which process has the other end of a pipe or of a socket on this machine. One thread at a time. */
#pragma once

#include "base/table.h"
#include "os/pseudo.h"

/**
 * An index of every process's pipes and sockets. Making it reads all of /proc/PID/fd, so it is renewed only when it is
 * old, and so seldom that this takes a small share of the time. A zeroed one is empty.
 */
struct reel_peers {
	struct reel_table holders; // By inode and direction.
	uint64_t stale_at;
};

struct reel_socket_peer {
	bool is_local;
	uint32_t pid;	  // 0 if it is not known.
	char address[64]; // Of a TCP peer; or "".
};

/**
 * The process that can write to the pipe that `pid` waits on, or else read from it. 0 if there is none, or several
 * unrelated ones.
 */
uint32_t reel_peers_of_pipe(struct reel_peers *peers, uint32_t pid, uint64_t inode, bool wants_writer);
/** `link` is the socket's path under /proc/PID. */
struct reel_socket_peer reel_peers_of_socket(struct reel_peers *peers, uint32_t pid, uint32_t tid, const char *link,
					     uint64_t inode);
void reel_peers_release(struct reel_peers *peers);
