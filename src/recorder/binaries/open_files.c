#include "recorder/binaries/open_files.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/hash.h"
#include "os/io.h"
#include "symbols/files/identity.h"

#define MAX_HELD 4096
// Use at most a quarter of the descriptor limit for keeping binaries open.
#define DESCRIPTOR_SHARE 4
#define MAX_COPY REEL_MIB(128)
#define MAX_COPIED REEL_MIB(512)
#define MAX_WAITING 256

bool reel_may_keep_open(size_t count)
{
	return count <= MAX_HELD && reel_io_raise_file_limit(count * DESCRIPTOR_SHARE) >= count * DESCRIPTOR_SHARE;
}

static uint64_t key_of(const struct reel_file_identity *identity)
{
	const uint64_t inode[] = { identity->major, identity->minor, identity->inode, identity->generation };
	return identity->build_id.size ? reel_hash_bytes(identity->build_id.bytes, sizeof identity->build_id.bytes) :
					 reel_hash_bytes(inode, sizeof inode);
}

struct reel_open_file *reel_open_files_find(const struct reel_open_files *files,
					    const struct reel_file_identity *identity)
{
	return reel_table_get(&files->by_identity, key_of(identity));
}

static void close_kept(struct reel_open_files *files, struct reel_open_file *kept)
{
	reel_table_remove(&files->by_identity, key_of(&kept->file.identity));
	files->copied -= kept->is_copy ? kept->file.size : 0;
	reel_mapped_file_close(files->caller, &kept->file);
	free(kept);
}

static bool close_oldest(struct reel_open_files *files)
{
	struct reel_open_file *oldest = NULL;
	REEL_EACH_ENTRY(slot, &files->by_identity) {
		struct reel_open_file *kept = slot->value.pointer;
		if (kept->lease.unmapped_at < (oldest ? oldest->lease.unmapped_at : UINT64_MAX))
			oldest = kept;
	}
	if (!oldest)
		return false;
	close_kept(files, oldest);
	return true;
}

void reel_open_files_add(struct reel_open_files *files, const struct reel_mapped_file *file, const char *path)
{
	uint64_t key = key_of(&file->identity);
	struct reel_open_file *old = reel_table_get(&files->by_identity, key);
	if (old)
		close_kept(files, old);
	bool has_room = reel_may_keep_open(files->by_identity.count + 1);
	files->refused += !has_room;
	struct reel_open_file *kept = has_room || close_oldest(files) ? malloc(sizeof *kept) : NULL;
	union reel_value *slot = kept ? reel_table_put(&files->by_identity, key) : NULL;
	if (!slot) {
		free(kept);
		reel_mapped_file_close(files->caller, file);
		return;
	}
	*kept = (struct reel_open_file){ *file, false, REEL_NEW_LEASE };
	slot->pointer = kept;
	// Package managers replace files by renaming, which a descriptor survives.
	bool is_safe = !file->is_remote && (file->is_unlinked || reel_path_is_packaged(path));
	// If there is no memory to note it, it only goes without a copy.
	if (!is_safe && file->size <= MAX_COPY && files->to_copy.count < MAX_WAITING)
		(void)reel_vec_push(&files->to_copy, key);
}

void reel_open_files_expire(struct reel_open_files *files, uint64_t now, uint64_t oldest)
{
	REEL_LOCAL_VEC(struct reel_open_file *) expired = { 0 };
	REEL_EACH_ENTRY(slot, &files->by_identity) {
		struct reel_open_file *kept = slot->value.pointer;
		if (reel_lease_expire(&kept->lease, now, oldest) && !reel_vec_push(&expired, kept))
			break;
	}
	REEL_EACH(kept, &expired)
		close_kept(files, *kept);
}

void reel_open_files_release(struct reel_open_files *files)
{
	REEL_EACH_ENTRY(slot, &files->by_identity) {
		reel_mapped_file_close(files->caller, &((struct reel_open_file *)slot->value.pointer)->file);
		free(slot->value.pointer);
	}
	reel_table_release(&files->by_identity);
	reel_vec_release(&files->to_copy);
}

static bool lend(const struct reel_open_file *kept, struct reel_open_file *loan)
{
	*loan = *kept;
	loan->file.fd = fcntl(kept->file.fd, F_DUPFD_CLOEXEC, 0);
	return loan->file.fd >= 0;
}

bool reel_open_files_borrow(const struct reel_open_files *files, const struct reel_file_identity *identity,
			    struct reel_open_file *loan)
{
	const struct reel_open_file *kept = reel_open_files_find(files, identity);
	return kept && lend(kept, loan);
}

bool reel_open_files_next_to_copy(struct reel_open_files *files, struct reel_open_file *loan)
{
	while (files->to_copy.count) {
		const struct reel_open_file *kept =
			reel_table_get(&files->by_identity, files->to_copy.items[--files->to_copy.count]);
		if (kept && !kept->is_copy && files->copied + kept->file.size <= MAX_COPIED && lend(kept, loan))
			return true;
	}
	return false;
}

void reel_open_files_use_copy(struct reel_open_files *files, const struct reel_open_file *loan, int copy)
{
	struct reel_open_file *kept = reel_open_files_find(files, &loan->file.identity);
	if (!kept || kept->is_copy) {
		close(copy);
		return;
	}
	reel_mapped_file_close(files->caller, &kept->file);
	kept->file.fd = copy;
	kept->file.is_remote = false;
	kept->file.size = loan->file.size;
	kept->is_copy = true;
	files->copied += kept->file.size;
}
