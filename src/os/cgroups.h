/* A process's cgroups, in version 1 and version 2: their CPU quota, their throttling, and whether they are frozen. */
#pragma once

#include "os/pseudo.h"

/** Where one controller's hierarchy is mounted. */
struct reel_cgroup_mount {
	const char *controller; // Static.
	bool is_version_1;
	char folder[256]; // "" if it is not mounted.
	char root[256];	  // The cgroup that the folder shows, or "" for the topmost. In a container it can be any.
};

struct reel_cgroup_mount reel_cgroup_mount_find(const char *controller);
/** Gives the process's cgroup, such as "/system.slice/x.service" or "" for the topmost, inside `text`; or NULL. */
const char *reel_cgroup_of(const struct reel_cgroup_mount *mount, uint32_t pid, struct reel_buffer *text);
/** Whether a result of reel_cgroup_of is one of the cgroups in `list`, as -G takes it, or lies below one. */
bool reel_cgroup_is_within(const struct reel_cgroup_mount *mount, const char *cgroup, const char *list);

/** All in nanoseconds, but for `periods`. */
struct reel_cpu_quota {
	uint64_t quota, period;
};

struct reel_throttling {
	uint64_t periods, time;
};

/* The first two need the mount of "cpu", and the third that of "freezer". */

/** False if the cgroup itself has no quota. An ancestor may still have one. */
bool reel_cgroup_quota(const struct reel_cgroup_mount *mount, const char *cgroup, struct reel_cpu_quota *quota);
bool reel_cgroup_throttling(const struct reel_cgroup_mount *mount, const char *cgroup, struct reel_throttling *totals);
bool reel_cgroup_is_frozen(const struct reel_cgroup_mount *mount, const char *cgroup);
