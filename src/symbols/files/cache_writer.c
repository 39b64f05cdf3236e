#include "symbols/files/cache_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/intern.h"
#include "os/io.h"
#include "os/outfile.h"
#include "os/pseudo.h"

#define OWNED ".perfreel"	// A folder with a link to each file that we added. Its time is that of the last use.
#define NEEDS ".perfreel-needs" // A folder with a list for each saved recording, of the links that it needs.
#define MAX_NEEDS REEL_MIB(16)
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

static struct path owned_link_path(const char *directory, const struct reel_cache_key *key)
{
	return path_of("%s/" OWNED "/%s.%s", directory, reel_build_id_hex(&key->id).text, key->leaf);
}

/** Makes the folders that lead to `path`, readable by all as perf makes them. Those of os/folder.h are not. */
static void make_parents(struct path path)
{
	for (char *slash = path.text; *slash && (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(path.text, 0755);
		*slash = '/';
	}
}

static void mark_used(struct reel_cache_writer *writer, const struct reel_cache_key *key)
{
	bool is_first = !writer->needs.size;
	reel_buffer_printf(&writer->needs, "%s.%s%c", reel_build_id_hex(&key->id).text, key->leaf, '\0');
	if (is_first && writer->needs.size) {
		writer->lock = open(writer->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		// The lock is refused while another process removes files. What that takes is put back later.
		flock(writer->lock, LOCK_SH | LOCK_NB);
	}
	// Give an exact time. By the kernel's coarse clock, the files of two recordings could look equally old.
	struct timespec now[2];
	clock_gettime(CLOCK_REALTIME, &now[0]);
	now[1] = now[0];
	utimensat(AT_FDCWD, owned_link_path(writer->directory, key).text, now, AT_SYMLINK_NOFOLLOW);
}

void reel_cache_writer_release(struct reel_cache_writer *writer)
{
	if (writer->needs.size)
		reel_auto_close(&writer->lock);
	reel_buffer_release(&writer->needs);
}

bool reel_cache_touch(struct reel_cache_writer *writer, const struct reel_cache_key *key)
{
	REEL_AUTO_CLOSE int fd = reel_cache_open(writer->directory, key);
	if (fd >= 0)
		mark_used(writer, key);
	return fd >= 0;
}

/*
 * Making room. Recordings are pruned by the names and sizes in one folder (os/folder.h). The cache cannot be: it is a
 * tree that perf shares, so our files are found through their links.
 */

struct owned_file {
	uint64_t used_at, size;
	const char *name; // Of its link in OWNED.
};

struct contents {
	struct reel_names names;
	REEL_VEC(struct owned_file) files;
	struct reel_intern needed; // Names.
};

static void contents_release(struct contents *contents)
{
	reel_names_release(&contents->names);
	reel_vec_release(&contents->files);
	reel_intern_release(&contents->needed);
}

static struct reel_error *list_owned(struct reel_cache_writer *writer, struct contents *contents)
{
	REEL_AUTO_CLOSE int folder = open(path_of("%s/" OWNED, writer->directory).text, O_PATH | O_CLOEXEC);
	REEL_TRY_ALLOC(reel_pseudo_list(&contents->names, folder, "."));
	REEL_EACH(name, &contents->names.names) {
		struct stat link, file;
		if (fstatat(folder, *name, &link, AT_SYMLINK_NOFOLLOW) || !S_ISLNK(link.st_mode))
			continue;
		if (fstatat(folder, *name, &file, 0)) {
			unlinkat(folder, *name, 0); // Someone has purged the file.
			continue;
		}
		struct owned_file owned = { REEL_SECONDS(link.st_mtim.tv_sec) + link.st_mtim.tv_nsec, file.st_size,
					    *name };
		REEL_TRY_ALLOC(reel_vec_push(&contents->files, owned));
		writer->used += owned.size;
	}
	return NULL;
}

/** False only if the file is surely gone or replaced. A remote file's server is not asked, as that may hang. */
static bool may_have_inode(const char *path, uint64_t inode)
{
	struct statx status;
	if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_INO, &status))
		return errno != ENOENT && errno != ENOTDIR;
	return status.stx_ino == inode;
}

/** Removes the lists of recordings that have gone. */
static struct reel_error *read_needs(const char *directory, struct contents *contents)
{
	REEL_AUTO_CLOSE int folder = open(path_of("%s/" NEEDS, directory).text, O_PATH | O_CLOEXEC);
	REEL_LOCAL(reel_names) lists = { 0 };
	REEL_TRY_ALLOC(reel_pseudo_list(&lists, folder, "."));
	REEL_EACH(name, &lists.names) {
		REEL_LOCAL(reel_buffer) list = { 0 };
		REEL_AUTO(reel_error) ignored = reel_io_slurp(folder, *name, MAX_NEEDS, &list);
		struct reel_cursor cursor = reel_cursor_make(list.data, list.size, false);
		uint64_t inode = strtoull(reel_cursor_string(&cursor), NULL, 10);
		const char *path = reel_cursor_string(&cursor);
		if (!cursor.failed && !may_have_inode(path, inode) &&
		    !may_have_inode(path_of("%s.old", path).text, inode)) {
			unlinkat(folder, *name, 0);
			continue;
		}
		while (cursor.left) {
			const char *link = reel_cursor_string(&cursor);
			REEL_TRY_ALLOC(reel_intern_add(&contents->needed, link, strlen(link)) != REEL_INTERN_NONE);
		}
	}
	return NULL;
}

/** Removes the file, and the folders and the link that this leaves empty. Nothing outside the cache is touched. */
static void remove_owned(const char *directory, const char *name)
{
	struct path entry = path_of("%s/" OWNED "/%s", directory, name);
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

static struct reel_error *make_room(struct reel_cache_writer *writer, bool tidies)
{
	REEL_LOCAL(contents) contents = { 0 };
	REEL_TRY(list_owned(writer, &contents));
	if (tidies || writer->used > writer->limit)
		REEL_TRY(read_needs(writer->directory, &contents));
	reel_vec_sort(&contents.files, compare_use);
	REEL_EACH(file, &contents.files) {
		if (writer->used <= writer->limit)
			break;
		if (reel_intern_find(&contents.needed, file->name, strlen(file->name)) != REEL_INTERN_NONE)
			continue;
		remove_owned(writer->directory, file->name);
		writer->used -= file->size;
		writer->removed++;
	}
	return NULL;
}

static struct reel_error *write_needs(const struct reel_cache_writer *writer, const char *recording)
{
	REEL_AUTO_FREE char *whole = realpath(recording, NULL);
	struct stat status;
	if (!whole || stat(whole, &status))
		return NULL;
	REEL_LOCAL(reel_buffer) list = { 0 };
	reel_buffer_printf(&list, "%" PRIu64 "%c%s%c", (uint64_t)status.st_ino, '\0', whole, '\0');
	XXH64_hash_t digest = XXH3_64bits(list.data, list.size);
	struct path path = path_of("%s/" NEEDS "/%016" PRIx64, writer->directory, (uint64_t)digest);
	reel_buffer_add(&list, writer->needs.data, writer->needs.size);
	make_parents(path);
	REEL_AUTO(reel_outfile) file = NULL;
	REEL_TRY(reel_outfile_create_in(AT_FDCWD, path.text, &file));
	REEL_TRY(reel_io_flush(file->fd, file->name, &list));
	return reel_outfile_commit(file);
}

struct reel_error *reel_cache_finish(struct reel_cache_writer *writer, const char *path, bool tidies)
{
	REEL_TRY(reel_buffer_check(&writer->needs));
	if (!writer->needs.size)
		return NULL;
	REEL_TRY(write_needs(writer, path));
	// Another process that is saving has yet to list its needs. It will make room itself.
	bool is_alone = writer->lock < 0 || !flock(writer->lock, LOCK_EX | LOCK_NB) || errno != EWOULDBLOCK;
	return is_alone && (writer->has_added || tidies) ? make_room(writer, tidies) : NULL;
}

/* Adding */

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

static struct reel_error *admit(struct reel_cache_writer *writer, uint64_t size)
{
	if (size > writer->limit)
		return reel_error_new(REEL_ERR_LIMIT,
				      "it is larger than the cache's limit of %s; raise --buildid-cache-limit",
				      reel_format_size(writer->limit).text);
	writer->has_added = true;
	return NULL;
}

static struct reel_error *prepare(struct reel_cache_writer *writer, const struct reel_cache_key *key, uint64_t size)
{
	if (!is_valid(key))
		return reel_error_new(REEL_ERR_CORRUPT, "%s has no valid name for the cache", key->path);
	REEL_TRY(admit(writer, size));
	struct path path = file_path(writer->directory, key);
	struct stat old;
	// A link or a FIFO would be written through.
	if (!lstat(path.text, &old) && !S_ISREG(old.st_mode))
		unlink(path.text);
	return make_folder(writer->directory, key);
}

static struct reel_error *finish_file(struct reel_cache_writer *writer, const struct reel_cache_key *key,
				      struct reel_outfile *file)
{
	REEL_TRY(reel_outfile_commit(file));
	struct path entry = owned_link_path(writer->directory, key);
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

/** A copy, never a hard link: writing over the original would change that too. */
static struct reel_error *put_start(struct reel_cache_writer *writer, const struct reel_cache_key *key, int fd,
				    uint64_t size)
{
	REEL_AUTO(reel_outfile) file = NULL;
	REEL_TRY(prepare(writer, key, size));
	REEL_TRY(reel_outfile_create(file_path(writer->directory, key).text, &file));
	REEL_TRY(reel_copy_range(fd, file->fd, file->name, 0, size));
	return finish_file(writer, key, file);
}

struct reel_error *reel_cache_put_file(struct reel_cache_writer *writer, const struct reel_cache_key *key, int fd)
{
	return put_start(writer, key, fd, size_of(fd));
}

static bool ends_alike(int copy, int original, uint64_t end)
{
	char ours[TAIL_COMPARED], theirs[TAIL_COMPARED];
	size_t size = REEL_MIN(end, sizeof ours);
	return pread(copy, ours, size, (off_t)(end - size)) == (ssize_t)size &&
	       pread(original, theirs, size, (off_t)(end - size)) == (ssize_t)size && !memcmp(ours, theirs, size);
}

struct reel_error *reel_cache_put_log(struct reel_cache_writer *writer, const struct reel_cache_key *key, int fd,
				      uint64_t end)
{
	struct path path = file_path(writer->directory, key);
	REEL_AUTO_CLOSE int copy =
		reel_cache_touch(writer, key) ? open(path.text, O_RDWR | O_NOFOLLOW | O_CLOEXEC) : -1;
	uint64_t size = size_of(fd), done = copy < 0 ? 0 : size_of(copy);
	size = REEL_MIN(size, end);
	if (copy < 0 || done > size || !ends_alike(copy, fd, done))
		return put_start(writer, key, fd, size);
	REEL_TRY(admit(writer, size));
	return reel_copy_range(fd, copy, path.text, done, size);
}
