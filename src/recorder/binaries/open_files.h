/* The mapped files that a recorder keeps open, so that deleting or replacing them does no harm. One thread at a time.
 */
#pragma once

#include "base/table.h"
#include "recorder/binaries/mapped_file.h"

/** When something stopped being mapped. Until then, the time is UINT64_MAX. */
struct reel_lease {
	uint64_t unmapped_at;
	bool is_mapped; // Found in the current sweep.
};

#define REEL_NEW_LEASE ((struct reel_lease){ UINT64_MAX, true })

/** Ends a sweep for one lease, and says whether it has run out. */
static inline bool reel_lease_expire(struct reel_lease *lease, uint64_t now, uint64_t oldest)
{
	lease->unmapped_at = lease->is_mapped ? UINT64_MAX : REEL_MIN(lease->unmapped_at, now);
	lease->is_mapped = false;
	return lease->unmapped_at < oldest;
}

struct reel_open_file {
	struct reel_mapped_file file;
	bool is_copy; // It is our own nameless copy, which nobody can write over.
	struct reel_lease lease;
};

/** Zeroed, but for its caller, it is empty. */
struct reel_open_files {
	struct reel_timed_caller *caller; // Borrowed.
	struct reel_table by_identity;	  // Owns the files.
	REEL_VEC(uint64_t) to_copy;	  // Keys.
	uint64_t copied;		  // Bytes in copies that are held now.
	uint64_t refused;		  // Files that were not held, or let go early, for lack of descriptors.
};

/** Makes sure that there are descriptors for `count` held files, with plenty left for the recorder's other needs. */
bool reel_may_keep_open(size_t count);

/** NULL if it is not held. */
struct reel_open_file *reel_open_files_find(const struct reel_open_files *files,
					    const struct reel_file_identity *identity);
/** Takes over the descriptor. */
void reel_open_files_add(struct reel_open_files *files, const struct reel_mapped_file *file, const char *path);
/** Closes the files whose leases have run out. */
void reel_open_files_expire(struct reel_open_files *files, uint64_t now, uint64_t oldest);
void reel_open_files_release(struct reel_open_files *files);

/** Describes a held file, with a descriptor of its own, for use outside the lock. */
bool reel_open_files_borrow(const struct reel_open_files *files, const struct reel_file_identity *identity,
			    struct reel_open_file *loan);

/* A descriptor is no defence against `cp new old`. So files that package managers do not own are copied early. */

/** Borrows the next file to copy. False if there is none. */
bool reel_open_files_next_to_copy(struct reel_open_files *files, struct reel_open_file *loan);
/** Takes over the descriptor of the finished copy. */
void reel_open_files_use_copy(struct reel_open_files *files, const struct reel_open_file *loan, int copy);
