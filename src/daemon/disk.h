/* One limit on the disk space of all recorders. It follows no link, and removes only finished recordings. */
#pragma once

#include <sys/types.h>

#include "base/arena.h"
#include "base/observer.h"
#include "base/vec.h"

/** What lies on the disk at one moment. A zeroed survey is empty. */
struct reel_disk_use {
	uint64_t bytes;
	REEL_VEC(struct reel_disk_use_folder) folders;
	REEL_VEC(struct reel_disk_use_file) files; // Those that may be removed.
	struct reel_arena names;
};

/**
 * Adds a folder's content: all of it, or with a `prefix`, only that name and the names that go on from it with a dot.
 * `owner` names the recorder. What was added already counts once.
 */
struct reel_error *reel_disk_use_add(struct reel_disk_use *survey, const char *owner, int folder, const char *prefix);
/**
 * Removes recordings named NAME.YYYYMMDDhhmmssCC, each with the files whose names go on from its own, until the rest
 * fits. The oldest of the owner that has the most goes first, so that a noisy recorder does not push out a quiet one's.
 * Each owner's newest goes last, and the newest of all stays. Gives the number of recordings removed.
 */
uint64_t reel_disk_use_trim(struct reel_disk_use *survey, uint64_t budget, const struct reel_observer *observer);
void reel_disk_use_release(struct reel_disk_use *survey);
