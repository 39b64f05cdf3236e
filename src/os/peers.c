#include "os/peers.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/units.h"
#include "os/proc.h"

#define MIN_INDEX_AGE REEL_MS(100)
#define SEVERAL UINT32_MAX

enum { AGE_PER_COST = 100, HEX_WORD = 8 };

enum end { END_READ, END_WRITE, END_SOCKET, ENDS };

/* The index */

/**
 * A child inherits its parent's descriptors, and is taken to be the one that uses them. An entry has that pid in its
 * lower half, and in the upper one the parent's, if that has the descriptor too.
 */
static void add_holder(struct reel_peers *peers, uint64_t inode, enum end end, uint32_t pid, uint32_t parent)
{
	union reel_value *holder = reel_table_put(&peers->holders, inode * ENDS + end);
	if (!holder || (uint32_t)holder->number == pid)
		return;
	uint32_t known = (uint32_t)holder->number;
	holder->number = !known || known == parent ? (uint64_t)known << 32 | pid : SEVERAL;
}

static void add_process(struct reel_peers *peers, uint32_t pid, struct reel_names *names)
{
	char path[64];
	snprintf(path, sizeof path, "/proc/%u/fd", pid);
	REEL_AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct reel_proc_task task;
	if (folder < 0 || !reel_pseudo_list(names, folder, ".") || !names->names.count ||
	    !reel_proc_task(pid, pid, &task))
		return;
	REEL_EACH(name, &names->names) {
		char target[64] = "";
		struct stat link;
		if (readlinkat(folder, *name, target, sizeof target - 1) < 0 || *target == '/' || !strchr(target, '['))
			continue;
		uint64_t inode = strtoull(strchr(target, '[') + 1, NULL, 10);
		if (!strncmp(target, "socket:", strlen("socket:")))
			add_holder(peers, inode, END_SOCKET, pid, task.parent_pid);
		// The link's own mode tells how the pipe was opened.
		else if (!strncmp(target, "pipe:", strlen("pipe:")) &&
			 !fstatat(folder, *name, &link, AT_SYMLINK_NOFOLLOW))
			add_holder(peers, inode, link.st_mode & S_IWUSR ? END_WRITE : END_READ, pid, task.parent_pid);
	}
}

static void renew(struct reel_peers *peers)
{
	uint64_t spent = reel_clock_now(CLOCK_THREAD_CPUTIME_ID);
	REEL_LOCAL(reel_proc_ids) pids = { 0 };
	REEL_LOCAL(reel_names) names = { 0 };
	reel_table_clear(&peers->holders);
	reel_proc_processes(&pids);
	REEL_EACH(pid, &pids.list)
		add_process(peers, *pid, &names);
	spent = reel_clock_now(CLOCK_THREAD_CPUTIME_ID) - spent;
	peers->stale_at = reel_clock_now(CLOCK_MONOTONIC) + REEL_MAX(MIN_INDEX_AGE, spent * AGE_PER_COST);
}

static uint32_t holder_of(struct reel_peers *peers, uint64_t inode, enum end end, uint32_t waiter)
{
	if (reel_clock_now(CLOCK_MONOTONIC) >= peers->stale_at)
		renew(peers);
	const union reel_value *holder = reel_table_find(&peers->holders, inode * ENDS + end);
	if (!holder || holder->number == SEVERAL)
		return 0;
	// A child that has not closed the other end is still waiting for its parent.
	uint32_t pid = (uint32_t)holder->number, parent = (uint32_t)(holder->number >> 32);
	return pid == waiter && parent ? parent : pid;
}

uint32_t reel_peers_of_pipe(struct reel_peers *peers, uint32_t pid, uint64_t inode, bool wants_writer)
{
	return holder_of(peers, inode, wants_writer ? END_WRITE : END_READ, pid);
}

void reel_peers_release(struct reel_peers *peers)
{
	reel_table_release(&peers->holders);
}

/* Sockets */

/** Asks the kernel's socket diagnostics, which know only our own network namespace. 0 if they do not tell. */
static uint64_t unix_peer(uint64_t inode)
{
	struct {
		struct nlmsghdr header;
		struct unix_diag_req body;
	} request = {
		{ .nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST },
		{ .sdiag_family = AF_UNIX,
		  .udiag_ino = (uint32_t)inode,
		  .udiag_show = UDIAG_SHOW_PEER,
		  .udiag_cookie = { UINT32_MAX, UINT32_MAX } },
	};
	// The peer is the only attribute that was asked for, and comes first.
	struct {
		struct nlmsghdr header;
		struct unix_diag_msg body;
		struct rtattr attribute;
		uint32_t peer;
	} reply = { 0 };
	REEL_AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	if (fd < 0 || send(fd, &request, sizeof request, 0) < 0 || recv(fd, &reply, sizeof reply, MSG_DONTWAIT) < 0)
		return 0;
	return reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY && reply.attribute.rta_type == UNIX_DIAG_PEER ?
		       reply.peer :
		       0;
}

/** A TCP connection. Its ends are in the form of /proc/net/tcp6, so that IPv4 and IPv6 addresses compare. */
struct connection {
	char local[48], remote[48];
	uint64_t inode;
};

static bool parse_connection(const char *line, struct connection *connection)
{
	char local[40], remote[40], inode[24];
	if (sscanf(line, "%*s %39s %39s %*s %*s %*s %*s %*s %*s %23s", local, remote, inode) != 3)
		return false;
	char prefix[3 * HEX_WORD + 1] = "";
	if (strcspn(local, ":") == HEX_WORD)
		snprintf(prefix, sizeof prefix, "%016X%08X", 0U, htonl(UINT16_MAX));
	*stpncpy(stpcpy(connection->local, prefix), local, sizeof connection->local - 1 - strlen(prefix)) = '\0';
	*stpncpy(stpcpy(connection->remote, prefix), remote, sizeof connection->remote - 1 - strlen(prefix)) = '\0';
	connection->inode = strtoull(inode, NULL, 10);
	return true;
}

/** Completes `wanted`, which has either its inode or its two ends. */
static bool find_connection(uint32_t pid, struct connection *wanted)
{
	REEL_LOCAL(reel_buffer) text = { 0 };
	for (int version = 0; version < 2; version++) {
		char *rest = reel_pseudo_text(&text, AT_FDCWD, "/proc/%u/net/tcp%s", pid, version ? "6" : "");
		struct connection found;
		for (char *line; (line = strsep(&rest, "\n"));) {
			if (!parse_connection(line, &found))
				continue;
			if (wanted->inode ?
				    found.inode == wanted->inode :
				    !strcmp(found.local, wanted->local) && !strcmp(found.remote, wanted->remote)) {
				*wanted = found;
				return true;
			}
		}
	}
	return false;
}

static void print_address(const char *end, char *out, size_t room)
{
	struct in6_addr address = { 0 };
	const char *port = strchr(end, ':');
	if (!port || port - end != 2 * (ptrdiff_t)sizeof address)
		return;
	for (size_t i = 0; i < REEL_COUNT(address.s6_addr32); i++) {
		char word[HEX_WORD + 1] = "";
		address.s6_addr32[i] = (uint32_t)strtoul(memcpy(word, end + i * HEX_WORD, HEX_WORD), NULL, 16);
	}
	char text[INET6_ADDRSTRLEN];
	bool is_old = IN6_IS_ADDR_V4MAPPED(&address);
	if (inet_ntop(is_old ? AF_INET : AF_INET6, &address.s6_addr32[is_old ? 3 : 0], text, sizeof text))
		snprintf(out, room, is_old ? "%s:%u" : "[%s]:%u", text, (uint16_t)strtoul(port + 1, NULL, 16));
}

struct reel_socket_peer reel_peers_of_socket(struct reel_peers *peers, uint32_t pid, uint32_t tid, const char *link,
					     uint64_t inode)
{
	struct reel_socket_peer peer = { 0 };
	struct connection ours = { .inode = inode }, theirs = { 0 };
	char protocol[32] = "";
	getxattr(link, "system.sockprotoname", protocol, sizeof protocol - 1);
	if (!strncmp(protocol, "UNIX", strlen("UNIX"))) {
		peer.is_local = true;
		theirs.inode = unix_peer(inode);
	} else if (!strncmp(protocol, "TCP", strlen("TCP")) && find_connection(tid, &ours)) {
		print_address(ours.remote, peer.address, sizeof peer.address);
		memcpy(theirs.local, ours.remote, sizeof theirs.local);
		memcpy(theirs.remote, ours.local, sizeof theirs.remote);
		peer.is_local = find_connection(tid, &theirs);
	}
	peer.pid = theirs.inode ? holder_of(peers, theirs.inode, END_SOCKET, pid) : 0;
	return peer;
}
