#include "recorder/binaries/open_files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "elf/elf_id.h"
#include "os/io.h"
#include "os/process.h"
#include "symbols/files/identity.h"

#define MAX_HELD 4096
// Use at most a quarter of the descriptor limit for keeping binaries open.
#define DESCRIPTOR_SHARE 4
#define MAX_COPY REEL_MIB(128)
#define MAX_COPIED REEL_MIB(512)
#define MAX_WAITING 256

static bool fits(const struct reel_file_identity *identity, int fd)
{
	struct reel_build_id id;
	if (!identity->build_id.size)
		return reel_identity_has_inode(identity, fd);
	return reel_build_id_from_file(fd, &id) && reel_build_id_matches(&id, &identity->build_id);
}

REEL_PRINTF(2, 3) static int open_if_fits(const struct reel_file_identity *identity, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	REEL_AUTO_CLOSE int fd = reel_open_vformatted(format, arguments);
	va_end(arguments);
	return fd >= 0 && fits(identity, fd) ? reel_take_fd(&fd) : -1;
}

int reel_open_mapped(const struct reel_mmap_record *map)
{
	const struct reel_file_identity *identity = &map->identity;
	// The first needs privileges, and the process alive; the last needs neither, but is blind to mount namespaces.
	int fd = open_if_fits(identity, "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, map->pid, map->start,
			      map->start + map->length);
	fd = fd >= 0 ? fd : open_if_fits(identity, "/proc/%u/root%s", map->pid, map->path);
	fd = fd >= 0 ? fd : open_if_fits(identity, "/proc/%u/exe", map->pid);
	return fd >= 0 ? fd : open_if_fits(identity, "%s", map->path);
}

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

static void let_go(struct reel_open_files *files, struct reel_open_file *hold)
{
	reel_table_remove(&files->by_identity, key_of(&hold->identity));
	files->copied -= hold->is_copy ? hold->size : 0;
	close(hold->fd);
	free(hold);
}

static bool let_go_of_oldest(struct reel_open_files *files)
{
	struct reel_open_file *oldest = NULL;
	const struct reel_table_slot *slot;
	for (size_t position = 0; (slot = reel_table_next(&files->by_identity, &position));) {
		struct reel_open_file *hold = slot->value.pointer;
		if (hold->lease.unmapped_at < (oldest ? oldest->lease.unmapped_at : UINT64_MAX))
			oldest = hold;
	}
	if (!oldest)
		return false;
	let_go(files, oldest);
	return true;
}

/** Package managers replace files by renaming, which a descriptor survives. */
void reel_open_files_add(struct reel_open_files *files, const struct reel_file_identity *identity, const char *path,
			 int fd)
{
	REEL_AUTO_CLOSE int owned = fd;
	struct reel_open_file *old = reel_open_files_find(files, identity);
	if (old)
		let_go(files, old);
	if (!reel_may_keep_open(files->by_identity.count + 1)) {
		files->refused++;
		if (!let_go_of_oldest(files))
			return;
	}
	struct stat status;
	REEL_AUTO_FREE struct reel_open_file *hold = fstat(fd, &status) ? NULL : malloc(sizeof *hold);
	union reel_value *slot = hold ? reel_table_put(&files->by_identity, key_of(identity)) : NULL;
	if (!slot)
		return;
	*hold = (struct reel_open_file){ reel_take_fd(&owned), *identity, status.st_mtim,
					 status.st_size,       false,	  REEL_NEW_LEASE };
	// If there is no memory to note it, it only goes without a copy.
	if (status.st_nlink && !reel_path_is_packaged(path) && hold->size <= MAX_COPY &&
	    files->to_copy.count < MAX_WAITING)
		(void)reel_vec_push(&files->to_copy, key_of(identity));
	slot->pointer = REEL_TAKE(hold);
}

void reel_open_files_expire(struct reel_open_files *files, uint64_t now, uint64_t oldest)
{
	REEL_LOCAL_VEC(struct reel_open_file *) expired = { 0 };
	const struct reel_table_slot *slot;
	for (size_t position = 0; (slot = reel_table_next(&files->by_identity, &position));) {
		struct reel_open_file *hold = slot->value.pointer;
		if (reel_lease_expire(&hold->lease, now, oldest) && !reel_vec_push(&expired, hold))
			break;
	}
	REEL_EACH(hold, &expired)
		let_go(files, *hold);
}

void reel_open_files_release(struct reel_open_files *files)
{
	const struct reel_table_slot *slot;
	for (size_t position = 0; (slot = reel_table_next(&files->by_identity, &position));) {
		close(((struct reel_open_file *)slot->value.pointer)->fd);
		free(slot->value.pointer);
	}
	reel_table_release(&files->by_identity);
	reel_vec_release(&files->to_copy);
}

static bool lend(const struct reel_open_file *hold, struct reel_open_file *loan)
{
	*loan = *hold;
	loan->fd = fcntl(hold->fd, F_DUPFD_CLOEXEC, 0);
	return loan->fd >= 0;
}

bool reel_open_files_borrow(const struct reel_open_files *files, const struct reel_file_identity *identity,
			    struct reel_open_file *loan)
{
	const struct reel_open_file *hold = reel_open_files_find(files, identity);
	return hold && lend(hold, loan);
}

bool reel_open_file_is_intact(const struct reel_open_file *hold)
{
	struct stat status;
	if (hold->is_copy)
		return true;
	if (fstat(hold->fd, &status) || (uint64_t)status.st_size != hold->size)
		return false;
	return hold->identity.build_id.size ?
		       fits(&hold->identity, hold->fd) :
		       status.st_mtim.tv_sec == hold->written.tv_sec && status.st_mtim.tv_nsec == hold->written.tv_nsec;
}

bool reel_open_files_next_to_copy(struct reel_open_files *files, struct reel_open_file *loan)
{
	while (files->to_copy.count) {
		const struct reel_open_file *hold =
			reel_table_get(&files->by_identity, files->to_copy.items[--files->to_copy.count]);
		if (hold && !hold->is_copy && files->copied + hold->size <= MAX_COPIED && lend(hold, loan))
			return true;
	}
	return false;
}

void reel_open_files_use_copy(struct reel_open_files *files, const struct reel_open_file *loan, int copy)
{
	struct reel_open_file *hold = reel_open_files_find(files, &loan->identity);
	if (!hold || hold->is_copy) {
		close(copy);
		return;
	}
	close(hold->fd);
	hold->fd = copy;
	hold->size = loan->size;
	hold->is_copy = true;
	files->copied += hold->size;
}
