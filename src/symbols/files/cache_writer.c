#include "symbols/files/cache_writer.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arena.h"
#include "os/io.h"
#include "os/outfile.h"

#define LEDGER ".perfreel"
#define LINKS ".build-id"
#define MAX_ORIGIN 2048
#define COPY_STEP REEL_KIB(256)
#define TAIL_COMPARED REEL_KIB(4)

/** Too long a path is left empty, so that whatever uses it fails. */
struct path {
	char text[PATH_MAX];
};

REEL_PRINTF(1, 2) static struct path path_of(const char *format, ...)
{
	REEL_LOCAL(reel_buffer) text = { 0 };
	va_list arguments;
	va_start(arguments, format);
	reel_buffer_vprintf(&text, format, arguments);
	va_end(arguments);
	struct path path = { "" };
	if (text.size && !text.failed && text.size < sizeof path.text)
		memcpy(path.text, text.data, text.size);
	return path;
}

static struct path link_path(const char *directory, const struct reel_cache_key *key)
{
	struct reel_label hex = reel_build_id_hex(&key->id);
	return path_of("%s/" LINKS "/%.2s/%s", directory, hex.text, hex.text + 2);
}

static struct path file_path(const char *directory, const struct reel_cache_key *key)
{
	return path_of("%s/%s", link_path(directory, key).text, key->leaf);
}

static struct path ledger_path(const char *directory, const struct reel_cache_key *key)
{
	return path_of("%s/" LEDGER "/%s.%s", directory, reel_build_id_hex(&key->id).text, key->leaf);
}

static void mark_used(struct reel_cache_writer *writer, const struct reel_cache_key *key)
{
	// Not the kernel's coarse clock, which can be behind `started`.
	struct timespec now[2];
	clock_gettime(CLOCK_REALTIME, &now[0]);
	now[1] = now[0];
	if (!writer->started)
		writer->started = REEL_SECONDS(now->tv_sec) + now->tv_nsec;
	utimensat(AT_FDCWD, ledger_path(writer->directory, key).text, now, AT_SYMLINK_NOFOLLOW);
}

bool reel_cache_touch(struct reel_cache_writer *writer, const struct reel_cache_key *key)
{
	REEL_AUTO_CLOSE int fd = reel_cache_open(writer->directory, key);
	if (fd >= 0)
		mark_used(writer, key);
	return fd >= 0;
}

/* Making room */

struct owned_file {
	uint64_t used_at, size;
	const char *name; // In the ledger.
};

struct ledger {
	REEL_VEC(struct owned_file) files;
	struct reel_arena names;
};

static void ledger_release(struct ledger *ledger)
{
	reel_vec_release(&ledger->files);
	reel_arena_release(&ledger->names);
}

static bool list_entry(DIR *folder, const char *name, struct ledger *ledger)
{
	struct stat link, file;
	if (fstatat(dirfd(folder), name, &link, AT_SYMLINK_NOFOLLOW) || !S_ISLNK(link.st_mode))
		return true;
	if (fstatat(dirfd(folder), name, &file, 0)) {
		unlinkat(dirfd(folder), name, 0); // Someone has purged the file.
		return true;
	}
	struct owned_file owned = { REEL_SECONDS(link.st_mtim.tv_sec) + link.st_mtim.tv_nsec, file.st_size,
				    reel_arena_string(&ledger->names, name, strlen(name)) };
	return owned.name && reel_vec_push(&ledger->files, owned);
}

static struct reel_error *read_ledger(struct reel_cache_writer *writer, struct ledger *ledger)
{
	DIR *folder = opendir(path_of("%s/" LEDGER, writer->directory).text);
	bool has_memory = true;
	for (const struct dirent *entry; folder && has_memory && (entry = readdir(folder));)
		has_memory = list_entry(folder, entry->d_name, ledger);
	if (folder)
		closedir(folder);
	REEL_TRY_ALLOC(has_memory);
	writer->has_measured = true;
	writer->used = 0;
	REEL_EACH(file, &ledger->files)
		writer->used += file->size;
	return NULL;
}

/** Removes the file, and the folders and the link that this leaves empty. Nothing outside the cache is touched. */
static void remove_owned(const char *directory, const char *name)
{
	struct path entry = path_of("%s/" LEDGER "/%s", directory, name);
	REEL_AUTO_FREE char *root = realpath(directory, NULL);
	REEL_AUTO_FREE char *file = realpath(entry.text, NULL);
	unlink(entry.text);
	size_t root_length = root ? strlen(root) : 0;
	if (!root || !file || strncmp(file, root, root_length) != 0 || file[root_length] != '/' || unlink(file))
		return;
	for (char *slash; (slash = strrchr(file, '/')) > file + root_length;) {
		*slash = '\0';
		if (rmdir(file))
			break;
	}
	int id_length = (int)strcspn(name, ".");
	struct path link = path_of("%s/" LINKS "/%.2s/%.*s", directory, name, id_length - 2, name + 2);
	if (id_length > 2 && access(link.text, F_OK))
		unlink(link.text);
}

static int compare_use(const void *left, const void *right)
{
	return REEL_COMPARE(((const struct owned_file *)left)->used_at, ((const struct owned_file *)right)->used_at);
}

static struct reel_error *make_room(struct reel_cache_writer *writer, uint64_t size)
{
	if (writer->has_measured && reel_add_saturating(writer->used, size) <= writer->limit)
		return NULL;
	REEL_LOCAL(ledger) ledger = { 0 };
	REEL_TRY(read_ledger(writer, &ledger));
	uint64_t needed = size;
	REEL_EACH(file, &ledger.files)
		needed += file->used_at >= writer->started ? file->size : 0;
	if (needed > writer->limit)
		return reel_error_new(REEL_ERR_LIMIT, "the build-id cache would outgrow its limit of %s",
				      reel_format_size(writer->limit).text);
	reel_vec_sort(&ledger.files, compare_use);
	REEL_EACH(file, &ledger.files) {
		if (writer->used + size <= writer->limit)
			break;
		remove_owned(writer->directory, file->name);
		writer->used -= file->size;
		writer->removed++;
	}
	return NULL;
}

/* Adding */

/** Makes the folders that lead to `path`. */
static void make_parents(struct path path)
{
	for (char *slash = path.text; *slash && (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(path.text, 0755);
		*slash = '/';
	}
}

/** The original path, made relative. It comes from a recording, so no part of it may lead out or hide. */
static struct path origin_of(const struct reel_cache_key *key)
{
	const char *given = key->path + strspn(key->path, "/");
	struct path origin = path_of("%s", *given && strlen(given) < MAX_ORIGIN ? given : "[unknown]");
	for (char *part = origin.text; *part; part += strcspn(part, "/"), part += *part == '/') {
		if (part[0] == '.' && (part == origin.text || part[1] == '.'))
			part[0] = '_';
	}
	return origin;
}

/** An id has one folder, whatever paths it is met under. */
static struct reel_error *make_folder(const char *directory, const struct reel_cache_key *key)
{
	struct path link = link_path(directory, key), origin = origin_of(key);
	struct stat status;
	if (!stat(link.text, &status) && S_ISDIR(status.st_mode))
		return NULL;
	struct reel_label hex = reel_build_id_hex(&key->id);
	make_parents(path_of("%s/%s/%s/", directory, origin.text, hex.text));
	make_parents(link);
	unlink(link.text);
	if (symlink(path_of("../../%s/%s", origin.text, hex.text).text, link.text) && errno != EEXIST)
		return reel_error_system(errno, "cannot create %s", link.text);
	return NULL;
}

static bool is_valid(const struct reel_cache_key *key)
{
	return key->id.size > 1 && *key->leaf && !key->leaf[strspn(key->leaf, "abcdefghijklmnopqrstuvwxyz0123456789-")];
}

static struct reel_error *prepare(struct reel_cache_writer *writer, const struct reel_cache_key *key, uint64_t size)
{
	if (!is_valid(key))
		return reel_error_new(REEL_ERR_CORRUPT, "%s has no valid name for the cache", key->path);
	mark_used(writer, key);
	struct path path = file_path(writer->directory, key);
	struct stat old;
	bool exists = !lstat(path.text, &old);
	// A link or a FIFO would be written through.
	if (exists && !S_ISREG(old.st_mode))
		unlink(path.text);
	bool is_counted = exists && !access(ledger_path(writer->directory, key).text, F_OK);
	uint64_t growth = reel_sub_saturating(size, is_counted ? old.st_size : 0);
	REEL_TRY(make_room(writer, growth));
	REEL_TRY(make_folder(writer->directory, key));
	writer->used += growth;
	return NULL;
}

static struct reel_error *finish_file(struct reel_cache_writer *writer, const struct reel_cache_key *key,
				      struct reel_outfile *file)
{
	REEL_TRY(reel_outfile_commit(file));
	struct path entry = ledger_path(writer->directory, key);
	make_parents(entry);
	if (symlink(file_path("..", key).text, entry.text) && errno != EEXIST)
		return reel_error_system(errno, "cannot create %s", entry.text);
	mark_used(writer, key);
	return NULL;
}

struct reel_error *reel_cache_put_bytes(struct reel_cache_writer *writer, const struct reel_cache_key *key,
					struct reel_bytes content)
{
	REEL_AUTO(reel_outfile) file = NULL;
	REEL_TRY(prepare(writer, key, content.size));
	REEL_TRY(reel_outfile_create(file_path(writer->directory, key).text, &file));
	REEL_TRY(reel_io_write(file->fd, file->name, content.data, content.size));
	return finish_file(writer, key, file);
}

struct reel_error *reel_copy_range(int from, int to, const char *name, uint64_t start, uint64_t end)
{
	// Some file systems share the blocks. Between different ones, this is refused.
	off_t in = (off_t)start, out = in;
	while ((uint64_t)in < end && copy_file_range(from, &in, to, &out, end - in, 0) > 0)
		;
	REEL_AUTO_FREE void *piece = malloc(COPY_STEP);
	REEL_TRY_ALLOC(piece);
	for (uint64_t at = in; at < end; at += COPY_STEP) {
		size_t size = REEL_MIN(COPY_STEP, end - at);
		REEL_TRY(reel_io_read_at(from, "the original", at, piece, size));
		REEL_TRY(reel_io_write_at(to, name, at, piece, size));
	}
	return NULL;
}

static uint64_t size_of(int fd)
{
	struct stat status;
	return fstat(fd, &status) ? 0 : (uint64_t)status.st_size;
}

struct reel_error *reel_cache_put_file(struct reel_cache_writer *writer, const struct reel_cache_key *key, int fd)
{
	// A copy, never a hard link: writing over the original would change that too.
	uint64_t size = size_of(fd);
	REEL_AUTO(reel_outfile) file = NULL;
	REEL_TRY(prepare(writer, key, size));
	REEL_TRY(reel_outfile_create(file_path(writer->directory, key).text, &file));
	REEL_TRY(reel_copy_range(fd, file->fd, file->name, 0, size));
	return finish_file(writer, key, file);
}

static bool ends_alike(int copy, int original, uint64_t end)
{
	char ours[TAIL_COMPARED], theirs[TAIL_COMPARED];
	size_t size = REEL_MIN(end, sizeof ours);
	return pread(copy, ours, size, (off_t)(end - size)) == (ssize_t)size &&
	       pread(original, theirs, size, (off_t)(end - size)) == (ssize_t)size && !memcmp(ours, theirs, size);
}

struct reel_error *reel_cache_put_log(struct reel_cache_writer *writer, const struct reel_cache_key *key, int fd)
{
	struct path path = file_path(writer->directory, key);
	REEL_AUTO_CLOSE int copy =
		reel_cache_touch(writer, key) ? open(path.text, O_RDWR | O_NOFOLLOW | O_CLOEXEC) : -1;
	uint64_t size = size_of(fd), done = copy < 0 ? 0 : size_of(copy);
	if (copy < 0 || done > size || !ends_alike(copy, fd, done))
		return reel_cache_put_file(writer, key, fd);
	REEL_TRY(make_room(writer, size - done));
	writer->used += size - done;
	return reel_copy_range(fd, copy, path.text, done, size);
}
