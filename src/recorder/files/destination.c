#include "recorder/files/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "order/recording.h"
#include "os/folder.h"
#include "os/io.h"
#include "store/output.h"

/** The least that a file must hold beside its headers: the kernel's modules, one large process and its first sample. */
#define ROOM_FOR_STATE REEL_KIB(32)

bool reel_destination_is_stream(const char *path)
{
	struct stat status;
	if (!strcmp(path, "-"))
		return true;
	// /dev/stdout and its like name a descriptor, whatever kind of file that is.
	if ((!strncmp(path, "/dev/", 5) || !strncmp(path, "/proc/", 6)) && strncmp(path, "/dev/shm/", 9) != 0 &&
	    lstat(path, &status) == 0 && S_ISLNK(status.st_mode))
		return true;
	// Any other link is replaced and not followed, as another user may have planted it.
	return lstat(path, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode));
}

struct reel_error *reel_destination_open_stream(const char *path, int *fd)
{
	REEL_TRY(reel_outfile_check_stream(path));
	*fd = strcmp(path, "-") ? open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY) :
				  fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
	if (*fd < 0)
		return reel_error_system(errno, "cannot open %s", path);
	if (isatty(*fd))
		return reel_error_new(REEL_ERR_USAGE, "a recording is not for a terminal; redirect it, or use -o FILE");
	return NULL;
}

struct reel_error *reel_destination_create(const char *path, bool is_directory, int *fd)
{
	REEL_TRY(reel_folder_make_parents(path));
	if (is_directory)
		*fd = mkdir(path, S_IRWXU) < 0 ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	else
		*fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
	if (*fd < 0)
		return reel_error_system(errno, "cannot create %s", path);
	flock(*fd, LOCK_EX | LOCK_NB); // A courtesy: some file systems have no locks.
	return NULL;
}

struct reel_error *reel_destination_check(const char *path)
{
	struct stat status;
	if (lstat(path, &status) < 0 || S_ISLNK(status.st_mode))
		return NULL;
	if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
		return reel_error_new(REEL_ERR_USAGE, "%s is not a file; choose another -o", path);
	REEL_AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		return reel_error_new(REEL_ERR_SYSTEM, "another recorder is writing %s; choose another -o", path);
	if (!S_ISDIR(status.st_mode))
		return NULL;
	REEL_AUTO(reel_input) input = NULL;
	REEL_AUTO(reel_error) error = reel_input_open(path, &(struct reel_input_options){ 0 }, &input);
	if (error || input->form != REEL_FORM_DIRECTORY)
		return reel_error_new(REEL_ERR_USAGE, "%s is a directory; name a file, such as %s/perf.data", path,
				      path);
	return NULL;
}

struct reel_error *reel_destination_try(const char *path)
{
	if (reel_destination_is_stream(path))
		return reel_outfile_check_stream(path);
	REEL_TRY(reel_destination_check(path));
	REEL_AUTO_FREE char *name = strdup(path);
	REEL_TRY_ALLOC(name);
	for (size_t length = strlen(name); length > 1 && name[length - 1] == '/';)
		name[--length] = '\0';
	REEL_AUTO(reel_outfile) trial = NULL;
	REEL_TRY(reel_outfile_create_in(AT_FDCWD, name, &trial));
	return reel_io_write(trial->fd, path, "", 1);
}

/** OUTPUT.old holds one earlier recording of ours, and the one before is deleted. Anything else gets a number. */
static struct reel_error *free_old_name(const char *old)
{
	struct stat status;
	if (lstat(old, &status) < 0)
		return NULL;
	REEL_AUTO(reel_error) error = reel_output_check_removable(old);
	if (!error && reel_retention_is_ours(old, NULL))
		return reel_folder_remove(AT_FDCWD, old);
	for (unsigned number = 1;; number++) {
		REEL_LOCAL(reel_buffer) name = { 0 };
		reel_buffer_printf(&name, "%s.%u", old, number);
		REEL_AUTO(reel_error) failure = reel_outfile_rename(AT_FDCWD, old, reel_buffer_string(&name));
		if (!failure || failure->errnum != EEXIST)
			return REEL_TAKE(failure);
	}
}

struct reel_error *reel_destination_set_aside(const char *path)
{
	struct stat status;
	if (lstat(path, &status) < 0)
		return NULL;
	REEL_TRY(reel_destination_check(path));
	if (S_ISREG(status.st_mode) && !status.st_size)
		return reel_folder_remove(AT_FDCWD, path);
	REEL_LOCAL(reel_buffer) name = { 0 };
	reel_buffer_printf(&name, "%s.old", path);
	const char *old = reel_buffer_string(&name);
	REEL_TRY(reel_buffer_check(&name));
	REEL_TRY(free_old_name(old));
	return rename(path, old) < 0 ? reel_error_system(errno, "cannot rename %s to %s", path, old) : NULL;
}

void reel_destination_stamp(const struct reel_sink_context *sink_context, struct reel_delivery *delivery)
{
	delivery->hold = reel_retention_hold(sink_context->settings->output);
	delivery->error = reel_retention_put(sink_context->retention, reel_retention_rename,
					     (void *)sink_context->settings->output, &delivery->path);
	delivery->is_retained = delivery->needs_sync = !delivery->error;
}

bool reel_destination_has_room(const char *path, uint64_t wanted)
{
	REEL_AUTO_FREE char *copy = strdup(path);
	struct statvfs disk;
	if (!copy || statvfs(dirname(copy), &disk) < 0 || !disk.f_blocks)
		return true;
	uint64_t free_bytes = (uint64_t)(geteuid() ? disk.f_bavail : disk.f_bfree) * disk.f_frsize;
	return free_bytes >= REEL_MIN(wanted, (uint64_t)disk.f_blocks * disk.f_frsize / 4);
}

struct reel_error *reel_destination_examine(const char *path, struct reel_saved *saved)
{
	REEL_AUTO(reel_recording) recording = NULL;
	REEL_TRY(reel_recording_open(&path, 1, &(struct reel_recording_options){ .threads = 1 }, &recording));
	REEL_TRY(reel_recording_scan(recording, REEL_ALL_TIME));
	const struct reel_part *part = recording->parts.items;
	saved->samples = part->totals.all.samples;
	saved->bytes = part->input->stored_size;
	saved->range = (struct reel_range){ part->totals.all.first_time, part->totals.all.last_time + 1 };
	return NULL;
}

struct reel_error *reel_destination_check_size_limit(const struct reel_meta *meta,
						     const struct reel_slicer_options *options)
{
	struct reel_writer_options plain = options->writer;
	plain.form = REEL_FORM_FILE;
	plain.observer = NULL;
	REEL_AUTO_CLOSE int fd = options->max_size ? memfd_create("perfreel", MFD_CLOEXEC) : -1;
	if (fd < 0)
		return NULL;
	uint64_t room = ROOM_FOR_STATE;
	REEL_EACH(event, &meta->events)
		room = REEL_MAX(room, ROOM_FOR_STATE + (*event)->attr.sample_stack_user);
	REEL_AUTO(reel_writer) writer = NULL;
	REEL_TRY(reel_writer_open(fd, "memory", meta, &plain, &writer));
	uint64_t least = reel_writer_size_bound(writer, room);
	if (least <= options->max_size)
		return NULL;
	return reel_error_new(REEL_ERR_USAGE,
			      "--switch-output=%s is too small for a file that stands alone; use %" PRIu64 "K or more",
			      reel_format_size(options->max_size).text, least / REEL_KIB(1) + 1);
}
