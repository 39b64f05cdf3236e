#include "capture/probe_files.h"

#include <errno.h>
#include <link.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/io.h"
#include "os/path.h"
#include "os/process.h"
#include "symbols/files/identity.h"

#define MAX_CGROUP_DEPTH 16

static int add_library_folder(struct dl_phdr_info *library, size_t size, void *folders)
{
	(void)size;
	const char *slash = strrchr(library->dlpi_name, '/');
	if (slash)
		reel_buffer_printf(folders, ":%.*s", (int)(slash - library->dlpi_name), library->dlpi_name);
	return 0;
}

char *reel_probe_path_resolve(const char *typed)
{
	if (strchr(typed, '/'))
		return reel_path_absolute(typed); // Links are not followed: a deploy may point one elsewhere.
	REEL_LOCAL(reel_buffer) folders = { 0 };
	REEL_LOCAL(reel_buffer) path = { 0 };
	const char *programs = getenv("PATH");
	reel_buffer_printf(&folders, "%s:.", programs ? programs : "/usr/bin:/bin");
	dl_iterate_phdr(add_library_folder, &folders);
	reel_buffer_text(&folders, ":/usr/local/lib:/usr/lib:");
	for (const char *folder = reel_buffer_string(&folders); *folder; folder += strcspn(folder, ":") + 1) {
		struct stat status;
		path.size = 0;
		reel_buffer_printf(&path, "%.*s/%s", (int)strcspn(folder, ":"), folder, typed);
		if (!stat(reel_buffer_string(&path), &status) && S_ISREG(status.st_mode))
			return reel_path_absolute(reel_buffer_string(&path));
	}
	return NULL;
}

static bool times_equal(struct timespec a, struct timespec b)
{
	return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

bool reel_found_file_equals(const struct reel_found_file *a, const struct reel_found_file *b)
{
	// Each overlay shows the inode of an image under a device of its own, and may put its layer in the high bits.
	bool is_same_inode = a->on_overlay || b->on_overlay ?
				     (uint32_t)a->status.st_ino == (uint32_t)b->status.st_ino :
				     a->status.st_ino == b->status.st_ino && a->status.st_dev == b->status.st_dev;
	return is_same_inode && a->status.st_size == b->status.st_size &&
	       times_equal(a->status.st_mtim, b->status.st_mtim);
}

void reel_found_file_release(struct reel_found_file *file)
{
	reel_auto_close(&file->fd);
	free(REEL_TAKE(file->path));
	file->fd = -1;
}

void reel_found_files_release(struct reel_found_files *files)
{
	REEL_EACH(file, &files->list)
		reel_found_file_release(file);
	reel_vec_release(&files->list);
}

/** Takes over the descriptor, which may be -1. */
static struct reel_error *add_file(struct reel_found_files *files, int fd, const char *path, uint32_t pid,
				   bool is_mapped)
{
	if (fd < 0)
		return NULL;
	REEL_LOCAL(reel_found_file) file = { .fd = fd, .pid = pid, .is_mapped = is_mapped, .path = strdup(path) };
	struct statfs system;
	if (fstat(fd, &file.status) || fstatfs(fd, &system))
		return NULL;
	file.on_overlay = system.f_type == OVERLAYFS_SUPER_MAGIC;
	REEL_EACH(known, &files->list)
		if (reel_found_file_equals(known, &file))
			return NULL;
	REEL_TRY_ALLOC(file.path && reel_vec_push(&files->list, file));
	file = (struct reel_found_file){ .fd = -1 };
	return NULL;
}

/** An absolute link inside a container must lead to the container's file. Before Linux 5.6 it leads to ours. */
static int open_in_root(uint32_t pid, const char *path)
{
#ifdef SYS_openat2
	enum { IN_ROOT = 0x10 };
	char name[32];
	snprintf(name, sizeof name, "/proc/%u/root", pid);
	REEL_AUTO_CLOSE int root = open(name, O_PATH | O_CLOEXEC);
	const uint64_t how[] = { O_PATH | O_CLOEXEC, 0, IN_ROOT };
	REEL_AUTO_CLOSE int found = root < 0 ? -1 : (int)syscall(SYS_openat2, root, path, how, sizeof how);
	if (found >= 0 || errno != ENOSYS)
		return found < 0 ? -1 : reel_open_formatted("/proc/self/fd/%d", found);
#endif
	return reel_open_formatted("/proc/%u/root%s", pid, path);
}

struct reel_error *reel_probe_files_at_path(const char *path, uint32_t pid, struct reel_found_files *files)
{
	errno = ENOENT;
	if (!path)
		return NULL;
	return add_file(files, pid ? open_in_root(pid, path) : reel_io_open_regular(AT_FDCWD, path), path, pid, false);
}

/** "libssl.so.3" also names "libssl.so.3.0.2". */
static bool has_name(const char *path, const char *name)
{
	const char *base = reel_path_base_name(path);
	size_t length = strlen(name);
	return !strncmp(base, name, length) && (!base[length] || (base[length] == '.' && strstr(name, ".so")));
}

struct reel_error *reel_probe_files_mapped(const struct reel_file_search *search, uint32_t pid,
					   struct reel_found_files *files)
{
	REEL_LOCAL(reel_buffer) text = { 0 };
	REEL_AUTO_FREE char *real = search->path ? realpath(search->path, NULL) : NULL;
	// A link may have led to another folder when the process started.
	bool is_linked = real && strcmp(real, search->path) != 0 && !strstr(search->path, "/../");
	bool goes_by_name = search->is_machine_wide ? !search->path : is_linked || !strchr(search->typed, '/');
	for (char *lines = reel_pseudo_text(&text, AT_FDCWD, "/proc/%u/maps", pid), *line;
	     (line = strsep(&lines, "\n"));) {
		// "START-END PERMISSIONS OFFSET DEVICE INODE PATH"
		char *path = strchr(line, '/'), *permissions = strchr(line, ' ');
		if (!path || !permissions || permissions + strlen(" rwx") > path || permissions[3] != 'x')
			continue;
		path[reel_path_live_length(path)] = 0;
		if (!(search->path && !strcmp(path, search->path)) && !(real && !strcmp(path, real)) &&
		    !(goes_by_name && (has_name(path, reel_path_base_name(search->typed)) ||
				       (real && has_name(path, reel_path_base_name(real))))))
			continue;
		char *dash;
		unsigned long long start = strtoull(line, &dash, 16), end = strtoull(dash + 1, NULL, 16);
		REEL_TRY(add_file(files, reel_open_formatted("/proc/%u/map_files/%llx-%llx", pid, start, end), path,
				  pid, true));
	}
	return NULL;
}

static struct reel_error *add_cgroup(int cgroup, int depth, struct reel_proc_ids *pids)
{
	REEL_LOCAL(reel_buffer) text = { 0 };
	REEL_LOCAL(reel_names) entries = { 0 };
	for (char *lines = reel_pseudo_text(&text, cgroup, "cgroup.procs"), *line; (line = strsep(&lines, "\n"));)
		REEL_TRY_ALLOC(!strtoul(line, NULL, 10) ||
			       reel_vec_push(&pids->list, (uint32_t)strtoul(line, NULL, 10)));
	REEL_TRY_ALLOC(depth == MAX_CGROUP_DEPTH || reel_pseudo_list(&entries, cgroup, "."));
	REEL_EACH(entry, &entries.names) {
		REEL_AUTO_CLOSE int below = openat(cgroup, *entry, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		if (below >= 0)
			REEL_TRY(add_cgroup(below, depth + 1, pids));
	}
	return NULL;
}

struct reel_error *reel_cgroup_processes(int cgroup, struct reel_proc_ids *pids)
{
	return add_cgroup(cgroup, 0, pids);
}
