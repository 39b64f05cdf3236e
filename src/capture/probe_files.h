/*
 * Which files a probe's path stands for. The kernel ties a probe to an inode, and a process may map another one than
 * the path gives us: it is in a container, or the file has been replaced since it started.
 */
#pragma once

#include <sys/stat.h>

#include "os/proc.h"

struct reel_found_file {
	int fd; // Owned.
	struct stat status;
	bool on_overlay;
	bool is_mapped; // By `pid`. Otherwise it lies at the path, for processes to come.
	uint32_t pid;	// Whose root it was found under; or 0.
	char *path;	// Owned; as that process knows it.
};

/** A zeroed list is empty. No file is in it twice. */
struct reel_found_files {
	REEL_VEC(struct reel_found_file) list;
};

/** Makes a path absolute. A name without a slash is looked for on PATH, here, and among the system's libraries. */
char *reel_probe_path_resolve(const char *typed);

struct reel_file_search {
	const char *typed, *path; // Both borrowed; `path` is the resolved one, or NULL.
	bool is_machine_wide;	  // The processes are not ones that the user chose, so a name alone is no match.
};

/** Adds what the process maps under that path or name. */
struct reel_error *reel_probe_files_mapped(const struct reel_file_search *search, uint32_t pid,
					   struct reel_found_files *files);
/** Adds the file at the path in the root of the process, or for pid 0 in ours. If there is none, errno says why. */
struct reel_error *reel_probe_files_at_path(const char *path, uint32_t pid, struct reel_found_files *files);
/** Whether both are one inode with one content, so that a probe in each would fire twice. */
bool reel_found_file_equals(const struct reel_found_file *a, const struct reel_found_file *b);
void reel_found_file_release(struct reel_found_file *file);
void reel_found_files_release(struct reel_found_files *files);

/** Adds the processes of a cgroup and of those below it. */
struct reel_error *reel_cgroup_processes(int cgroup, struct reel_proc_ids *pids);
