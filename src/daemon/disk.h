/* One limit on the disk space of all recorders. It follows no link, and deletes only what retention.h allows. */
#pragma once

#include "base/arena.h"
#include "base/observer.h"
#include "base/table.h"
#include "base/vec.h"

/** What lies on the disk at one moment. Each file counts once, however often it is added. A zeroed survey is empty. */
struct reel_disk_use {
	uint64_t bytes;
	struct reel_table counted;		   // By device and inode.
	REEL_VEC(int) folders;			   // Owned; those of `files`.
	REEL_VEC(struct reel_disk_use_file) files; // Those with a timestamp in their name.
	struct reel_arena names;
};

/**
 * Adds the output `base` in `folder`, its recordings BASE.YYYYMMDDhhmmssCC, and the files whose names go on from
 * theirs. A NULL base matches any. `owner` names the recorder. Only files that are added this way can be deleted.
 */
struct reel_error *reel_disk_use_add_output(struct reel_disk_use *survey, const char *owner, int folder,
					    const char *base);
/** Counts a folder's other files, also in its subfolders. Call it after the outputs have been added. */
void reel_disk_use_add_folder(struct reel_disk_use *survey, int parent, const char *path);
/**
 * Deletes recordings, each with the files that its hooks wrote, until the rest fits. The oldest of the owner that has
 * the most goes first, so that a noisy recorder does not push out a quiet one's. Each owner's newest goes last, and the
 * newest of all stays. Gives the number of recordings deleted.
 */
uint64_t reel_disk_use_trim(struct reel_disk_use *survey, uint64_t budget, const struct reel_observer *observer);
void reel_disk_use_release(struct reel_disk_use *survey);
