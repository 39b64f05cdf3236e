#include "symbols/files/identity.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/name_list.h"
#include "elf/elf_id.h"
#include "elf/kallsyms.h"
#include "format/features.h"
#include "os/io.h"
#include "symbols/files/cache.h"

#define DELETED " (deleted)"
#define MEMFD "/memfd:"
#define MAX_KERNEL_NOTES REEL_KIB(64)
// perf reads the files' build ids only after it has stopped sampling.
#define BUILD_ID_DELAY REEL_MS(100)

size_t reel_path_live_length(const char *path)
{
	size_t length = strlen(path), suffix = strlen(DELETED);
	return length > suffix && !strcmp(path + length - suffix, DELETED) ? length - suffix : length;
}

const char *reel_path_base_name(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash && slash[1] ? slash + 1 : path;
}

bool reel_path_is_packaged(const char *path)
{
	static const char *const folders[] = {
		"/usr/bin/", "/usr/sbin/", "/usr/lib", "/bin/", "/sbin/", "/lib", "/nix/"
	};
	return reel_starts_with_any(path, folders);
}

bool reel_path_is_memfd(const char *path)
{
	return !strncmp(path, MEMFD, strlen(MEMFD));
}

bool reel_path_is_kernel(const char *path)
{
	// Up to the bracket, as the oldest files have [kernel.kallsyms._text].
	return !strncmp(path, REEL_KERNEL_NAME, strlen(REEL_KERNEL_NAME) - 1);
}

const struct reel_mapping *reel_kernel_core(const struct reel_maps *maps)
{
	const struct reel_mapping *mapping = reel_maps_next(maps, 0);
	while (mapping && !reel_path_is_kernel(mapping->image->path))
		mapping = reel_maps_next(maps, mapping->end);
	return mapping;
}

bool reel_vdso_is_like_ours(uint64_t start)
{
	return (start > UINT32_MAX) == (UINTPTR_MAX > UINT32_MAX);
}

static bool is_absent_or(const struct reel_meta *meta, unsigned feature, const char *ours)
{
	const char *recorded = reel_meta_string(meta, feature);
	return !recorded || !strcmp(recorded, ours);
}

bool reel_is_from_here(const struct reel_meta *meta)
{
	struct utsname machine;
	return !meta->swap && !uname(&machine) && is_absent_or(meta, REEL_FEATURE_HOSTNAME, machine.nodename) &&
	       is_absent_or(meta, REEL_FEATURE_ARCH, machine.machine);
}

bool reel_is_surely_from_here(const struct reel_meta *meta)
{
	return reel_is_from_here(meta) && reel_meta_string(meta, REEL_FEATURE_HOSTNAME);
}

bool reel_is_from_this_kernel(const struct reel_meta *meta)
{
	struct utsname machine;
	return reel_is_from_here(meta) && !uname(&machine) &&
	       is_absent_or(meta, REEL_FEATURE_OSRELEASE, machine.release);
}

static struct reel_build_id id_in_notes(const char *path)
{
	struct reel_build_id id = { 0 };
	REEL_LOCAL(reel_buffer) notes = { 0 };
	REEL_AUTO(reel_error) error = reel_io_slurp(AT_FDCWD, path, MAX_KERNEL_NOTES, &notes);
	if (!error && notes.size)
		reel_build_id_from_notes(notes.data, notes.size, false, &id);
	return id;
}

struct reel_build_id reel_running_kernel_id(void)
{
	return id_in_notes("/sys/kernel/notes");
}

struct reel_build_id reel_running_module_id(const char *path)
{
	REEL_LOCAL(reel_buffer) notes = { 0 };
	reel_buffer_text(&notes, "/sys/module/");
	reel_module_name(path, &notes);
	reel_buffer_text(&notes, "/notes/.note.gnu.build-id");
	return id_in_notes(reel_buffer_string(&notes));
}

uint64_t reel_identity_stamp(const struct reel_file_identity *identity, int fd)
{
	struct stat status;
	if (fstat(fd, &status))
		return identity->generation;
	uint64_t digest =
		reel_hash_word(reel_hash_word(status.st_size) + status.st_mtim.tv_sec) + status.st_mtim.tv_nsec;
	return (reel_hash_word(digest) | 1) << 32 | (uint32_t)identity->generation;
}

bool reel_identity_has_inode(const struct reel_file_identity *identity, int fd)
{
	// The device is not compared: stat and the kernel's maps disagree about it on btrfs and overlayfs, and boots
	// renumber it.
	struct stat status;
	if (fstat(fd, &status) || status.st_ino != identity->inode)
		return false;
	if (identity->generation >> 32 && reel_identity_stamp(identity, fd) != identity->generation)
		return false;
	// ext4 hands a freed inode number straight to the next file. The ioctl is declared for a long, but fills an
	// int.
	union {
		long room;
		uint32_t value;
	} generation = { 0 };
	return !(uint32_t)identity->generation || ioctl(fd, FS_IOC_GETVERSION, &generation) ||
	       generation.value == (uint32_t)identity->generation;
}

/** 0 if the recording does not say. */
static uint64_t last_sample_time(const struct reel_meta *meta)
{
	struct reel_bytes times = meta->features[REEL_FEATURE_SAMPLE_TIME];
	struct reel_cursor cursor = reel_cursor_make(times.data, times.size, meta->swap);
	reel_cursor_u64(&cursor);
	return reel_cursor_u64(&cursor);
}

static uint64_t nanoseconds(int64_t seconds, uint64_t fraction)
{
	return seconds < 0 ? 0 : REEL_SECONDS((uint64_t)seconds) + fraction;
}

bool reel_changed_since_recording(const struct reel_meta *meta, int fd)
{
	struct reel_clock_reference clock;
	struct stat status;
	uint64_t last = last_sample_time(meta);
	// perf stores no wall-clock time unless asked to, but no sample is younger than its file.
	uint64_t end =
		last && reel_meta_clock(meta, &clock) ? clock.wall_ns + (last - clock.clock_ns) : meta->written_ns;
	return end && !fstat(fd, &status) && nanoseconds(status.st_mtim.tv_sec, status.st_mtim.tv_nsec) > end;
}

/** Whether the image's path had been given to another file before the recording ended. */
static bool was_replaced(const struct reel_meta *meta, const struct reel_image *image,
			 const struct reel_build_id *listed)
{
	const struct reel_file_identity *mapped = &image->identity;
	uint64_t last = last_sample_time(meta);
	REEL_AUTO_CLOSE int fd = last && reel_is_from_here(meta) ? reel_io_open_regular(AT_FDCWD, image->path) : -1;
	struct statx status;
	struct reel_build_id id;
	if (fd < 0 || reel_identity_has_inode(mapped, fd) || statx(fd, "", AT_EMPTY_PATH, STATX_BTIME, &status) ||
	    !(status.stx_mask & STATX_BTIME) || status.stx_dev_major != mapped->major ||
	    status.stx_dev_minor != mapped->minor || !reel_build_id_from_file(fd, &id) ||
	    !reel_build_id_matches(&id, listed))
		return false;
	// Without a reference, assume this boot, for which perf's clock is close to the monotonic one.
	struct reel_clock_reference clock;
	if (!reel_meta_clock(meta, &clock))
		clock = (struct reel_clock_reference){ .wall_ns = reel_clock_now(CLOCK_REALTIME),
						       .clock_ns = reel_clock_now(CLOCK_MONOTONIC) };
	uint64_t born = nanoseconds(status.stx_btime.tv_sec, status.stx_btime.tv_nsec);
	uint64_t boot = clock.wall_ns - clock.clock_ns;
	return born >= boot && born - boot <= last + BUILD_ID_DELAY;
}

/** Whether the recording also maps another file of that path: on the same device, or known by its build id. */
static bool has_namesake(const struct reel_tasks *tasks, const struct reel_image *image)
{
	const struct reel_file_identity *ours = &image->identity;
	const struct reel_image *other;
	for (size_t position = 0; tasks && (other = reel_tasks_next_image(tasks, &position));) {
		const struct reel_file_identity *theirs = &other->identity;
		// Maps that were read from /proc have no generation.
		bool is_reborn = ours->generation && theirs->generation && ours->generation != theirs->generation;
		bool is_other_inode = theirs->inode && (theirs->inode != ours->inode || is_reborn) &&
				      theirs->major == ours->major && theirs->minor == ours->minor;
		if ((is_other_inode || theirs->build_id.size) && !strcmp(other->path, image->path))
			return true;
	}
	return false;
}

/** Size 0 if the path is not listed, or is listed with different ids. */
static struct reel_build_id listed_id(const struct reel_meta *meta, const char *path)
{
	struct reel_build_id id = { 0 };
	struct reel_build_id_entry entry;
	for (size_t position = 0; reel_meta_next_build_id(meta, &position, &entry);) {
		unsigned mode = entry.cpumode & REEL_MISC_CPUMODE;
		if (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER ||
		    strcmp(entry.path, path) != 0)
			continue;
		if (id.size && !reel_build_id_matches(&id, &entry.id))
			return (struct reel_build_id){ 0 };
		id = entry.id;
	}
	return id;
}

struct reel_file_identity reel_identity_of(const struct reel_meta *meta, const struct reel_tasks *tasks,
					   const struct reel_image *image)
{
	struct reel_file_identity identity = image->identity;
	if (identity.build_id.size)
		return identity;
	struct reel_build_id listed =
		listed_id(meta, reel_path_is_kernel(image->path) ? REEL_KERNEL_NAME : image->path);
	// The feature describes whatever had the path when the recording ended, which need not be what ran.
	if (listed.size && (!identity.inode || (!has_namesake(tasks, image) && !was_replaced(meta, image, &listed))))
		identity.build_id = listed;
	return identity;
}

struct reel_build_id reel_wanted_id(const struct reel_wanted *wanted)
{
	if (wanted->identity.build_id.size)
		return wanted->identity.build_id;
	return reel_cache_made_up_id(wanted->meta, wanted->path, &wanted->identity);
}
