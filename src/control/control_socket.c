#include "control/control_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/units.h"
#include "os/folder.h"
#include "os/path.h"

#define SYSTEM_FOLDER "/run/perfreel"
#define SUFFIX ".sock"

enum { OWNER_MODE = 0600, GROUP_MODE = 0660, BACKLOG = 128, MAX_PEER_GROUPS = 1024, GROUP_ENTRY_SIZE = 65536 };

struct reel_error *reel_socket_parse_group(const char *text, gid_t *group)
{
	REEL_AUTO_FREE char *strings = malloc(GROUP_ENTRY_SIZE);
	REEL_TRY_ALLOC(strings);
	struct group entry, *found = NULL;
	if (!getgrnam_r(text, &entry, strings, GROUP_ENTRY_SIZE, &found) && found) {
		*group = found->gr_gid;
		return NULL;
	}
	uint64_t number;
	REEL_AUTO(reel_error) no_number = reel_parse_number(text, REEL_NO_GROUP - 1, &number);
	if (no_number)
		return reel_error_new(REEL_ERR_USAGE, "there is no group '%s'; create it with groupadd", text);
	*group = (gid_t)number;
	return NULL;
}

/* The runtime folder */

static const char *chosen_folder(void)
{
	const char *chosen = getenv("PERFREEL_RUNTIME_DIR");
	return chosen && *chosen ? chosen : NULL;
}

/** Owned; NULL when memory runs out. Root's does not depend on the environment, which sudo and systemd change. */
static char *runtime_folder(void)
{
	const char *session = getenv("XDG_RUNTIME_DIR");
	char *path;
	if (chosen_folder() || geteuid() == 0)
		return strdup(chosen_folder() ? chosen_folder() : SYSTEM_FOLDER);
	if (session && *session == '/' && !access(session, W_OK))
		return asprintf(&path, "%s/perfreel", session) < 0 ? NULL : path;
	return asprintf(&path, "/tmp/perfreel-%u", geteuid()) < 0 ? NULL : path;
}

/** Steps to the next entry named PID.sock, and gives NULL at the end. */
static const char *next_socket(const struct reel_folder *listing, pid_t *pid)
{
	for (const char *name; (name = reel_folder_next(listing, NULL));) {
		char *end;
		long number = strtol(name, &end, 10);
		if (number > 0 && number <= INT_MAX && !strcmp(end, SUFFIX)) {
			*pid = (pid_t)number;
			return name;
		}
	}
	return NULL;
}

static bool is_abandoned(int folder, const char *name)
{
	struct stat status;
	if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) || !S_ISSOCK(status.st_mode))
		return false;
	REEL_AUTO_CLOSE int probe = reel_socket_connect(folder, name);
	return probe < 0 && errno == ECONNREFUSED;
}

/** Removes what killed processes left. A living owner may just not have called listen yet. */
static void sweep(int folder)
{
	REEL_LOCAL(reel_folder) listing = reel_folder_open(folder, ".", 0);
	pid_t pid;
	for (const char *name; (name = next_socket(&listing, &pid));)
		if (kill(pid, 0) && errno == ESRCH && is_abandoned(folder, name))
			unlinkat(folder, name, 0);
}

/* Listening */

static struct reel_error *choose_name(const char *path, struct reel_socket_name *name, char **chosen)
{
	if (path) {
		const char *base;
		REEL_TRY(reel_path_open_parent(AT_FDCWD, path, 0, &name->folder, &base));
		REEL_TRY_ALLOC(*chosen = reel_path_absolute(path));
		return NULL;
	}
	REEL_AUTO_FREE char *relative = runtime_folder();
	REEL_AUTO_FREE char *folder = relative ? reel_path_absolute(relative) : NULL;
	REEL_TRY_ALLOC(folder);
	// Members of a group must be able to find root's sockets. Each socket has permissions of its own.
	REEL_TRY(reel_path_open_folder(AT_FDCWD, folder, geteuid() == 0 ? 0755 : 0700, &name->folder));
	REEL_TRY(reel_path_check_folder(name->folder, folder));
	sweep(name->folder);
	char *joined;
	REEL_TRY_ALLOC(asprintf(&joined, "%s/%d" SUFFIX, folder, getpid()) >= 0);
	*chosen = joined;
	return NULL;
}

static int bind_in(int fd, int folder, const char *base)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	if ((size_t)snprintf(address.sun_path, sizeof address.sun_path, "%s/%s", reel_path_of_fd(folder).text, base) >=
	    sizeof address.sun_path) {
		errno = ENAMETOOLONG;
		return -1;
	}
	return bind(fd, (const struct sockaddr *)&address, sizeof address);
}

/** Through a descriptor, since the name could be exchanged for a link meanwhile. */
static struct reel_error *claim(struct reel_socket_name *name, const char *base, gid_t group)
{
	REEL_AUTO_CLOSE int node = openat(name->folder, base, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;
	if (node < 0 || fstat(node, &status) || !S_ISSOCK(status.st_mode) || status.st_uid != geteuid() ||
	    status.st_nlink != 1)
		return reel_error_new(REEL_ERR_SYSTEM, "%s was replaced while it was being created", name->path);
	name->inode = status.st_ino;
	if (group != REEL_NO_GROUP &&
	    (fchownat(node, "", (uid_t)-1, group, AT_EMPTY_PATH) || chmod(reel_path_of_fd(node).text, GROUP_MODE)))
		return reel_error_system(errno, "cannot give %s to group %u", name->path, group);
	return NULL;
}

struct reel_error *reel_socket_listen(const char *path, gid_t group, struct reel_socket_name *name, int *fd)
{
	*name = (struct reel_socket_name){ .folder = -1 };
	REEL_TRY(choose_name(path, name, &name->path));
	const char *slash = strrchr(name->path, '/'), *base = slash ? slash + 1 : name->path;

	// The name takes its mode from the unbound socket, so it is never open to others.
	REEL_AUTO_CLOSE int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (listener < 0 || fchmod(listener, OWNER_MODE))
		return reel_error_system(errno, "cannot create a socket");
	if (is_abandoned(name->folder, base))
		unlinkat(name->folder, base, 0);
	if (bind_in(listener, name->folder, base)) {
		int cause = errno;
		struct reel_error *error = reel_error_system(cause, "cannot listen at %s", name->path);
		return cause == EADDRINUSE ? reel_error_remedy(error, "a recorder or another file has that name") :
					     error;
	}
	REEL_TRY(claim(name, base, group));
	if (listen(listener, BACKLOG))
		return reel_error_system(errno, "cannot listen at %s", name->path);
	*fd = reel_take_fd(&listener);
	return NULL;
}

void reel_socket_name_release(struct reel_socket_name *name)
{
	if (name->path) {
		const char *slash = strrchr(name->path, '/'), *base = slash ? slash + 1 : name->path;
		struct stat status;
		if (!fstatat(name->folder, base, &status, AT_SYMLINK_NOFOLLOW) && status.st_ino == name->inode)
			unlinkat(name->folder, base, 0);
	}
	reel_auto_close(&name->folder);
	free(name->path);
	*name = (struct reel_socket_name){ .folder = -1 };
}

bool reel_socket_peer_is_allowed(int fd, gid_t group)
{
	struct ucred peer;
	socklen_t size = sizeof peer;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		return false;
	if (peer.uid == 0 || peer.uid == geteuid())
		return true;
	if (group == REEL_NO_GROUP)
		return false;
	gid_t groups[MAX_PEER_GROUPS];
	size = sizeof groups;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size))
		size = 0;
	for (size_t i = 0; i < size / sizeof(gid_t); i++)
		if (groups[i] == group)
			return true;
	return peer.gid == group;
}

/* Connecting */

int reel_socket_connect(int folder, const char *path)
{
	REEL_AUTO_CLOSE int node = openat(folder, path, O_PATH | O_CLOEXEC);
	REEL_AUTO_CLOSE int fd = node < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -1;
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	snprintf(address.sun_path, sizeof address.sun_path, "%s", reel_path_of_fd(node).text);
	return connect(fd, (const struct sockaddr *)&address, sizeof address) ? -1 : reel_take_fd(&fd);
}

static struct reel_error *find_in(const char *path, struct reel_sockets *sockets)
{
	REEL_AUTO_CLOSE int folder = -1;
	REEL_AUTO(reel_error) unusable = reel_path_open_folder(AT_FDCWD, path, 0, &folder);
	REEL_AUTO(reel_error) unsafe = unusable ? NULL : reel_path_check_folder(folder, path);
	if (unusable || unsafe)
		return NULL;
	REEL_LOCAL(reel_folder) listing = reel_folder_open(folder, ".", 0);
	struct reel_socket_found found;
	bool fits = true;
	for (const char *name; fits && (name = next_socket(&listing, &found.pid));) {
		REEL_AUTO_CLOSE int probe = reel_socket_connect(folder, name);
		if (probe < 0 && errno != EAGAIN)
			continue;
		fits = reel_vec_reserve(&sockets->found, sockets->found.count + 1) &&
		       asprintf(&found.path, "%s/%s", path, name) >= 0 && reel_vec_push(&sockets->found, found);
	}
	return fits ? NULL : reel_error_nomem();
}

static int compare_pids(const void *a, const void *b)
{
	return REEL_COMPARE(((const struct reel_socket_found *)a)->pid, ((const struct reel_socket_found *)b)->pid);
}

struct reel_error *reel_socket_find(struct reel_sockets *sockets)
{
	REEL_AUTO_FREE char *own = runtime_folder();
	REEL_TRY_ALLOC(own);
	REEL_TRY(find_in(own, sockets));
	if (!chosen_folder() && geteuid() != 0)
		REEL_TRY(find_in(SYSTEM_FOLDER, sockets));
	reel_vec_sort(&sockets->found, compare_pids);
	return NULL;
}

void reel_sockets_release(struct reel_sockets *sockets)
{
	REEL_EACH(found, &sockets->found)
		free(found->path);
	reel_vec_release(&sockets->found);
}
