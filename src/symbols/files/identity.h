/* Whether a file on this machine is the one that a recording means. */
#pragma once

#include "tasks/tasks.h"

/** Why an address has no name. Where several apply, the later says more. */
enum reel_problem {
	REEL_PROBLEM_NONE,
	REEL_PROBLEM_MISSING,
	REEL_PROBLEM_MALFORMED,
	REEL_PROBLEM_OTHER_MACHINE, // Nothing identifies the file, and the recording is from elsewhere.
	REEL_PROBLEM_OTHER_BUILD,
	REEL_PROBLEM_HIDDEN, // The kernel's addresses were hidden.
};

/** What a recording says about a mapped file. */
struct reel_wanted {
	const struct reel_meta *meta; // Borrowed.
	const char *path;	      // Borrowed; without " (deleted)".
	struct reel_file_identity identity;
	uint32_t pid; // A process that mapped it, from `start` to `end`; it may live yet.
	uint64_t start, end;
};

/** The length of a recorded path without the " (deleted)" that the kernel adds. */
size_t reel_path_live_length(const char *path);
const char *reel_path_base_name(const char *path);
bool reel_path_is_memfd(const char *path);
/** In the system's folders, where files are replaced and not written over. */
bool reel_path_is_packaged(const char *path);
/** The kernel itself, and not a module. */
bool reel_path_is_kernel(const char *path);
/** The mapping of the kernel itself among the kernel's maps, or NULL. */
const struct reel_mapping *reel_kernel_core(const struct reel_maps *maps);
/** Whether a vdso at that address is of our word size. A 32-bit process has another than a 64-bit one. */
bool reel_vdso_is_like_ours(uint64_t start);

/** The image's own identity, completed from the BUILD_ID feature where that can be believed. `tasks` may be NULL. */
struct reel_file_identity reel_identity_of(const struct reel_meta *meta, const struct reel_tasks *tasks,
					   const struct reel_image *image);
/** The file's build id, or one made up: how the cache and archives name it. */
struct reel_build_id reel_wanted_id(const struct reel_wanted *wanted);

/** The recording names no other host or architecture. */
bool reel_is_from_here(const struct reel_meta *meta);
/** It names this host. */
bool reel_is_surely_from_here(const struct reel_meta *meta);
/** It names no other host, architecture or kernel release. */
bool reel_is_from_this_kernel(const struct reel_meta *meta);
/** Both have size 0 if sysfs does not tell. */
struct reel_build_id reel_running_kernel_id(void);
struct reel_build_id reel_running_module_id(const char *path);

/** Whether `fd` has that inode, and where the file system tells, that generation. */
bool reel_identity_has_inode(const struct reel_file_identity *identity, int fd);
/**
 * A generation that also tells apart the contents that an inode has had. The kernel's takes the low half, and the
 * recorder puts a digest of the file's size and time in the high half, which is otherwise 0.
 */
uint64_t reel_identity_stamp(const struct reel_file_identity *identity, int fd);
/** Whether the file was written to after the last sample, or if that has no date, after the recording was. */
bool reel_changed_since_recording(const struct reel_meta *meta, int fd);
