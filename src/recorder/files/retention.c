#include "recorder/files/retention.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/units.h"
#include "format/features.h"
#include "os/folder.h"
#include "store/output.h"

enum {
	STAMP_DIGITS = 16,
	MAX_COLLISIONS = 1000000,
	HUNDREDTHS = 100,
};

struct reel_retention {
	char *output;		 // Owned.
	char *folder;		 // Owned.
	const char *base;	 // In `output`.
	pthread_mutex_t lock;	 // For naming.
	uint64_t last_stamp;	 // In hundredths of a second since 1970.
	struct reel_table known; // For the pruner: the files found to be ours, by inode and change time.
};

struct reel_retention *reel_retention_new(const char *output)
{
	REEL_AUTO(reel_retention) retention = calloc(1, sizeof *retention);
	if (!retention)
		return NULL;
	pthread_mutex_init(&retention->lock, NULL);
	size_t length = strlen(output);
	while (length > 1 && output[length - 1] == '/')
		length--;
	retention->output = strndup(output, length);
	if (!retention->output)
		return NULL;
	const char *slash = strrchr(retention->output, '/');
	retention->base = slash ? slash + 1 : retention->output;
	retention->folder = slash ? strndup(output, (size_t)(retention->base - retention->output)) : strdup(".");
	return retention->folder ? REEL_TAKE(retention) : NULL;
}

void reel_retention_free(struct reel_retention *retention)
{
	if (!retention)
		return;
	reel_table_release(&retention->known);
	pthread_mutex_destroy(&retention->lock);
	free(retention->output);
	free(retention->folder);
	free(retention);
}

static char *stamped_path(const struct reel_retention *retention, uint64_t stamp)
{
	time_t seconds = (time_t)(stamp / HUNDREDTHS);
	struct tm local;
	char digits[32], *path;
	if (!localtime_r(&seconds, &local) || !strftime(digits, sizeof digits, "%Y%m%d%H%M%S", &local))
		return NULL;
	return asprintf(&path, "%s.%s%02u", retention->output, digits, (unsigned)(stamp % HUNDREDTHS)) < 0 ? NULL :
													     path;
}

/** A name that pruning has freed is not used again, or it would sort before older files. */
static char *next_path(struct reel_retention *retention)
{
	pthread_mutex_lock(&retention->lock);
	uint64_t stamp = REEL_MAX(reel_clock_now(CLOCK_REALTIME) / REEL_MS(10), retention->last_stamp + 1);
	retention->last_stamp = stamp;
	pthread_mutex_unlock(&retention->lock);
	return stamped_path(retention, stamp);
}

struct reel_error *reel_retention_put(struct reel_retention *retention, reel_naming_fn *name, void *context,
				      char **path)
{
	for (unsigned tries = 0;; tries++) {
		REEL_AUTO_FREE char *candidate = next_path(retention);
		REEL_TRY_ALLOC(candidate);
		struct reel_error *error = name(context, candidate);
		if (!error) {
			*path = REEL_TAKE(candidate);
			return NULL;
		}
		if (error->errnum != EEXIST || tries == MAX_COLLISIONS)
			return error;
		reel_error_free(error);
	}
}

/** The lock is not an flock, since a hook may take one on the file itself. */
static void lock_for_reading(int fd)
{
	fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_RDLCK });
}

struct reel_error *reel_retention_rename(void *context, const char *path)
{
	return reel_outfile_rename(AT_FDCWD, context, path);
}

struct reel_error *reel_retention_commit(void *context, const char *path)
{
	struct reel_output *output = context;
	lock_for_reading(output->fd);
	return reel_output_commit_as(output, path, false);
}

size_t reel_retention_stem(const char *name, const char *base)
{
	size_t length = base ? strlen(base) : 0;
	if (base ? strncmp(name, base, length) != 0 : *name == '.')
		return 0;
	size_t stem = 0;
	for (const char *dot = base ? name + length : strchr(name, '.'); dot; dot = base ? NULL : strchr(dot + 1, '.'))
		if (*dot == '.' && strspn(dot + 1, "0123456789") == STAMP_DIGITS)
			stem = (size_t)(dot - name) + 1 + STAMP_DIGITS;
	return stem;
}

/* What may be deleted */

static int open_recording(const char *path)
{
	return open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

int reel_retention_hold(const char *path)
{
	int fd = open_recording(path);
	if (fd >= 0)
		lock_for_reading(fd);
	return fd;
}

static bool is_held(const char *path)
{
	REEL_AUTO_CLOSE int fd = open_recording(path);
	struct flock lock = { .l_type = F_WRLCK };
	return fd < 0 ? errno != ENOENT : !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
}

bool reel_retention_is_ours(const char *path, bool *is_unfinished)
{
	struct stat status;
	if (lstat(path, &status) < 0 || status.st_uid != geteuid() ||
	    !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
		return false;
	REEL_AUTO(reel_input) input = NULL;
	REEL_AUTO(reel_error) error = reel_input_open(path, &(struct reel_input_options){ 0 }, &input);
	if (error)
		return false;
	if (is_unfinished)
		*is_unfinished = input->is_unfinished || input->form == REEL_FORM_PIPE;
	const char *version = reel_meta_string(input->meta, REEL_FEATURE_VERSION);
	return version && !strncmp(version, REEL_RECORDER_MARK, strlen(REEL_RECORDER_MARK));
}

/** These numbers seed the marks, which are stored. */
enum author { BY_PERFREEL = 1, BY_HOOK = 2 };

static const char *name_in(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

static long mark_for(const char *path, enum author author)
{
	return (long)(XXH3_64bits_withSeed(name_in(path), strlen(name_in(path)), author) % REEL_SECONDS(1));
}

static bool has_mark(int folder, const char *path, enum author author)
{
	struct stat status;
	return !fstatat(folder, path, &status, AT_SYMLINK_NOFOLLOW) && status.st_uid == geteuid() &&
	       status.st_mtim.tv_nsec == mark_for(path, author);
}

/** Where this fails, or the file system keeps no nanoseconds, the file is never deleted. */
static void set_mark(int folder, const char *path, enum author author)
{
	struct stat status;
	if (fstatat(folder, path, &status, AT_SYMLINK_NOFOLLOW) || status.st_uid != geteuid())
		return;
	struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, { status.st_mtim.tv_sec, mark_for(path, author) } };
	utimensat(folder, path, times, AT_SYMLINK_NOFOLLOW);
}

void reel_retention_mark_report(const char *path)
{
	REEL_LOCAL(reel_buffer) report = { 0 };
	reel_buffer_printf(&report, "%s" REEL_REPORT_SUFFIX, path);
	set_mark(AT_FDCWD, reel_buffer_string(&report), BY_PERFREEL);
}

void reel_retention_mark_hook_files(const char *path)
{
	const char *own = name_in(path);
	REEL_AUTO_FREE char *copy = strdup(path);
	if (!copy)
		return;
	REEL_LOCAL(reel_folder) folder = reel_folder_open(AT_FDCWD, dirname(copy), 0);
	for (const char *name; (name = reel_folder_next(&folder, NULL));) {
		if (strncmp(name, own, strlen(own)) != 0 || has_mark(folder.fd, name, BY_PERFREEL))
			continue;
		// A hook can also put a file of its own in the recording's place.
		if (name[strlen(own)] || !reel_retention_is_ours(path, NULL))
			set_mark(folder.fd, name, BY_HOOK);
	}
}

/** Somebody may have put a file of their own into a recording that is a directory. */
static bool is_only_ours(const char *path)
{
	REEL_AUTO(reel_error) has_more = reel_output_check_removable(path);
	return !has_more && reel_retention_is_ours(path, NULL);
}

bool reel_retention_may_delete(const char *path)
{
	const char *name = name_in(path);
	size_t stem = reel_retention_stem(name, NULL);
	REEL_AUTO_FREE char *recording = stem ? strndup(path, (size_t)(name - path) + stem) : NULL;
	return recording && !is_held(recording) &&
	       (has_mark(AT_FDCWD, path, BY_PERFREEL) || has_mark(AT_FDCWD, path, BY_HOOK) ||
		(!name[stem] && is_only_ours(path)));
}

struct reel_error *reel_retention_remove(const char *path)
{
	REEL_TRY(reel_output_check_removable(path));
	REEL_TRY(reel_folder_remove(AT_FDCWD, path));
	REEL_LOCAL(reel_buffer) name = { 0 };
	reel_buffer_printf(&name, "%s" REEL_REPORT_SUFFIX, path);
	const char *report = reel_buffer_string(&name);
	return has_mark(AT_FDCWD, report, BY_PERFREEL) ? reel_folder_remove(AT_FDCWD, report) : NULL;
}

/* Pruning */

struct reel_error *reel_retention_parse_size(const char *text, uint64_t *bytes)
{
	REEL_TRY(reel_parse_size(text, bytes));
	if (*bytes < REEL_MIB(1) && strpbrk(text, "123456789") && !text[strspn(text, "0123456789.")])
		return reel_error_new(REEL_ERR_USAGE, "'%s' needs a unit, as in %sM; for bytes, write %sB", text, text,
				      text);
	return NULL;
}

struct kept_file {
	char *path; // Owned.
	uint64_t modified, size;
};

struct listing {
	REEL_VEC(struct kept_file) files;
	struct reel_table known; // Replaces the retention's, so that deleted files are forgotten.
};

static void listing_release(struct listing *listing)
{
	REEL_EACH(file, &listing->files)
		free(file->path);
	reel_vec_release(&listing->files);
	reel_table_release(&listing->known);
}

static uint64_t nanoseconds(struct timespec time)
{
	return REEL_SECONDS((uint64_t)time.tv_sec) + (uint64_t)time.tv_nsec;
}

static struct reel_error *list_file(struct reel_retention *retention, const char *stamp, struct listing *listing)
{
	REEL_AUTO_FREE char *path = NULL;
	if (asprintf(&path, "%s%s", retention->output, stamp) < 0) {
		path = NULL;
		return reel_error_nomem();
	}
	struct stat status;
	if (lstat(path, &status) < 0 || is_held(path))
		return NULL;

	uint64_t version = reel_hash_word(status.st_ino) ^ nanoseconds(status.st_ctim);
	if (!reel_table_find(&retention->known, version) && !is_only_ours(path))
		return NULL;
	struct kept_file file = {
		.path = path,
		.modified = nanoseconds(status.st_mtim),
		.size = reel_folder_size(AT_FDCWD, path, &status),
	};
	REEL_TRY_ALLOC(reel_table_put(&listing->known, version) && reel_vec_push(&listing->files, file));
	(void)REEL_TAKE(path);
	return NULL;
}

static struct reel_error *list_files(struct reel_retention *retention, struct listing *listing)
{
	REEL_LOCAL(reel_folder) folder = reel_folder_open(AT_FDCWD, retention->folder, 0);
	if (!folder.entries && errno != ENOENT)
		return reel_error_system(errno, "cannot list %s to delete old recordings", retention->folder);
	struct reel_error *error = NULL;
	for (const char *name; !error && (name = reel_folder_next(&folder, NULL));)
		if (reel_retention_stem(name, retention->base) == strlen(name))
			error = list_file(retention, name + strlen(retention->base), listing);
	struct reel_table older = retention->known;
	retention->known = listing->known;
	listing->known = older;
	return error;
}

/** The name alone cannot order files, as local time repeats an hour each autumn. */
static int compare_newest_first(const void *left, const void *right)
{
	const struct kept_file *a = left, *b = right;
	return a->modified != b->modified ? REEL_COMPARE(b->modified, a->modified) : strcmp(b->path, a->path);
}

struct reel_error *reel_retention_prune(struct reel_retention *retention, const struct reel_retention_rules *rules)
{
	if (!rules->max_files && !rules->max_bytes && !rules->max_age)
		return NULL;
	REEL_LOCAL(listing) listing = { 0 };
	REEL_TRY(list_files(retention, &listing));
	reel_vec_sort(&listing.files, compare_newest_first);

	uint64_t now = reel_clock_now(CLOCK_REALTIME), bytes = 0;
	struct reel_error *first_error = NULL;
	for (size_t rank = 0; rank < listing.files.count; rank++) {
		const struct kept_file *file = &listing.files.items[rank];
		bytes += file->size;
		if ((rules->max_files && rank >= rules->max_files) ||
		    (rules->max_bytes && rank && bytes > rules->max_bytes) ||
		    (rules->max_age && reel_sub_saturating(now, file->modified) > rules->max_age)) {
			REEL_AUTO(reel_error) error = reel_retention_remove(file->path);
			if (!first_error)
				first_error = REEL_TAKE(error);
		}
	}
	return first_error;
}
