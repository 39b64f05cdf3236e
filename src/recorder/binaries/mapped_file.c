#include "recorder/binaries/mapped_file.h"

#include <elf.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "elf/elf_id.h"
#include "os/io.h"
#include "os/process.h"
#include "symbols/files/cache_writer.h"
#include "symbols/files/identity.h"

#define SLOWEST_BYTES_PER_SECOND REEL_MIB(8)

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

static int open_through(uint32_t tid, const struct reel_mmap_record *map)
{
	const struct reel_file_identity *identity = &map->identity;
	// The first way needs privileges.
	int fd = open_if_fits(identity, "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, tid, map->start,
			      map->start + map->length);
	fd = fd >= 0 ? fd : open_if_fits(identity, "/proc/%u/root%s", tid, map->path);
	return fd >= 0 ? fd : open_if_fits(identity, "/proc/%u/exe", tid);
}

int reel_open_mapped(const struct reel_mmap_record *map)
{
	int fd = open_through(map->pid, map);
	uint32_t living = fd < 0 ? reel_process_living_thread(map->pid) : map->pid;
	fd = living == map->pid ? fd : open_through(living, map);
	// This needs no living process, but is blind to mount namespaces.
	return fd >= 0 ? fd : open_if_fits(&map->identity, "%s", map->path);
}

bool reel_mapped_file_is_intact(const struct reel_mapped_file *file)
{
	struct stat status;
	if (fstat(file->fd, &status) || (uint64_t)status.st_size != file->size)
		return false;
	return file->identity.build_id.size ?
		       fits(&file->identity, file->fd) :
		       status.st_mtim.tv_sec == file->written.tv_sec && status.st_mtim.tv_nsec == file->written.tv_nsec;
}

struct file_call {
	struct reel_timed_call call;
	struct reel_mapped_file file;
	int copy;		     // Owned; or -1.
	struct reel_mmap_record map; // Its path is the next member.
	char path[];
};

static struct file_call *call_of(struct reel_timed_call *call)
{
	return REEL_CONTAINER(call, struct file_call, call);
}

/** A call that was refused leaves a remote file open, since closing it would block as well. */
static void free_call(struct reel_timed_call *call)
{
	struct file_call *own = call_of(call);
	if (own->map.path || !own->file.is_remote)
		reel_auto_close(&own->file.fd);
	reel_auto_close(&own->copy);
	free(own);
}

static bool is_remote(int fd)
{
	enum { FUSE = 0x65735546, CEPH = 0x00c36400, LUSTRE = 0x0bd00bd0 };
	static const uint32_t kinds[] = { NFS_SUPER_MAGIC, V9FS_MAGIC, AFS_FS_MAGIC, FUSE, CEPH,
					  LUSTRE,	   0xff534d42, 0xfe534d42 }; // The last two are SMB.
	struct statfs status;
	if (fstatfs(fd, &status))
		return true;
	for (size_t i = 0; i < REEL_COUNT(kinds); i++) {
		if ((uint32_t)status.f_type == kinds[i])
			return true;
	}
	return false;
}

static void open_file(struct reel_timed_call *call)
{
	struct reel_mapped_file *file = &call_of(call)->file;
	REEL_AUTO_CLOSE int fd = reel_open_mapped(&call_of(call)->map);
	struct stat status;
	if (fd < 0 || fstat(fd, &status))
		return;
	char magic[SELFMAG];
	file->is_elf = pread(fd, magic, sizeof magic, 0) == sizeof magic && !memcmp(magic, ELFMAG, sizeof magic);
	// A file without a build id keeps its inode. An id of our making would stop perf from using the file at all.
	struct reel_file_identity by_id = { 0 };
	if (file->is_elf && reel_build_id_from_file(fd, &by_id.build_id))
		file->identity = by_id;
	else if (file->is_elf)
		file->identity.generation = reel_identity_stamp(&file->identity, fd);
	// Last, so that a write during the reading shows.
	fstat(fd, &status);
	file->written = status.st_mtim;
	file->size = status.st_size;
	file->is_unlinked = !status.st_nlink;
	file->is_remote = is_remote(fd);
	file->fd = reel_take_fd(&fd);
}

struct reel_mapped_file reel_mapped_file_open(struct reel_timed_caller *caller, const struct reel_mmap_record *map)
{
	struct reel_mapped_file file = { -1, map->identity,
					 .device = (uint64_t)map->identity.major << 32 | map->identity.minor };
	size_t size = strlen(map->path) + 1;
	struct file_call *own = malloc(sizeof *own + size);
	if (!own)
		return file;
	*own = (struct file_call){ { open_file, free_call, file.device, REEL_FILE_PATIENCE }, file, -1, *map };
	own->map.path = memcpy(own->path, map->path, size);
	if (!reel_timed_call_run(caller, &own->call))
		return file;
	file = own->file;
	free(own);
	return file;
}

static void close_file(struct reel_timed_call *call)
{
	close(reel_take_fd(&call_of(call)->file.fd));
}

static void copy_file(struct reel_timed_call *call)
{
	struct file_call *own = call_of(call);
	REEL_AUTO_CLOSE int copy = -1;
	REEL_AUTO(reel_error) error = reel_io_temporary(&copy);
	if (!error)
		error = reel_copy_range(own->file.fd, copy, "a temporary file", 0, own->file.size);
	if (!error && reel_mapped_file_is_intact(&own->file))
		own->copy = reel_take_fd(&copy);
	close_file(call);
}

/** Gives the copy, if `run` makes one. */
static int use_up(struct reel_timed_caller *caller, const struct reel_mapped_file *file,
		  void (*run)(struct reel_timed_call *), uint64_t patience)
{
	struct file_call here = { { run, free_call, file->device, patience }, *file, .copy = -1 };
	struct file_call *own = file->is_remote ? malloc(sizeof *own) : NULL;
	if (!own) {
		run(&here.call);
		return here.copy;
	}
	*own = here;
	if (!reel_timed_call_run(caller, &own->call))
		return -1;
	int copy = own->copy;
	free(own);
	return copy;
}

int reel_mapped_file_copy(struct reel_timed_caller *caller, const struct reel_mapped_file *file)
{
	return use_up(caller, file, copy_file, REEL_SECONDS(1 + file->size / SLOWEST_BYTES_PER_SECOND));
}

void reel_mapped_file_close(struct reel_timed_caller *caller, const struct reel_mapped_file *file)
{
	if (file->fd >= 0)
		use_up(caller, file, close_file, REEL_FILE_PATIENCE);
}
