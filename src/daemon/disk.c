#include "daemon/disk.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/arith.h"
#include "os/folder.h"
#include "recorder/files/retention.h"

enum { MAX_DEPTH = 4, MAX_FOLDERS = 512 };

struct reel_disk_use_folder {
	int fd; // Owned.
	dev_t device;
	ino_t inode;
	const char *owner, *prefix; // In the survey's names. The prefix may be NULL.
	unsigned depth;
};

struct reel_disk_use_file {
	const char *owner, *name; // In the survey's names.
	int folder;		  // Borrowed.
	size_t stem;		  // The length of the name up to the end of its timestamp.
	uint64_t bytes;
	uint64_t time; // When its recording was written. Names are in local time, which can go back.
};

/* Surveying */

static bool is_covered(const struct reel_disk_use *survey, const struct stat *status, const char *prefix)
{
	REEL_EACH(known, &survey->folders)
		if (known->device == status->st_dev && known->inode == status->st_ino &&
		    (!known->prefix || (prefix && !strcmp(known->prefix, prefix))))
			return true;
	return false;
}

static struct reel_error *queue_folder(struct reel_disk_use *survey, struct reel_disk_use_folder like, int parent,
				       const char *name)
{
	REEL_AUTO_CLOSE int fd = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) || is_covered(survey, &status, like.prefix) ||
	    survey->folders.count == MAX_FOLDERS)
		return NULL;
	like.fd = fd;
	like.device = status.st_dev;
	like.inode = status.st_ino;
	REEL_TRY_ALLOC(reel_vec_push(&survey->folders, like));
	reel_take_fd(&fd);
	return NULL;
}

static struct reel_error *add_recording(struct reel_disk_use *survey, const struct reel_disk_use_folder *folder,
					const char *name, const struct stat *status)
{
	struct reel_disk_use_file file = {
		.owner = folder->owner,
		.name = reel_arena_string(&survey->names, name, strlen(name)),
		.folder = folder->fd,
		.stem = reel_retention_stem(name, folder->prefix),
		.bytes = reel_folder_size(folder->fd, name, status),
		.time = REEL_SECONDS((uint64_t)status->st_mtim.tv_sec) + (uint64_t)status->st_mtim.tv_nsec,
	};
	survey->bytes += file.bytes;
	REEL_TRY_ALLOC(file.name && reel_vec_push(&survey->files, file));
	return NULL;
}

static struct reel_error *read_folder(struct reel_disk_use *survey, struct reel_disk_use_folder folder)
{
	REEL_LOCAL(reel_folder) listing = reel_folder_open(folder.fd, ".", 0);
	struct reel_disk_use_folder inner = { .owner = folder.owner, .depth = folder.depth + 1 };
	struct stat status;
	for (const char *name; (name = reel_folder_next(&listing, &status));) {
		bool is_plain = S_ISREG(status.st_mode) || S_ISDIR(status.st_mode);
		if (!is_plain || status.st_uid != geteuid())
			continue;
		// Among other people's files, only what goes on from our own name with a timestamp is ours.
		size_t stem = reel_retention_stem(name, folder.prefix);
		if (folder.prefix && !stem && strcmp(name, folder.prefix) != 0)
			continue;
		if (stem)
			REEL_TRY(add_recording(survey, &folder, name, &status));
		else if (S_ISDIR(status.st_mode) && inner.depth < MAX_DEPTH)
			REEL_TRY(queue_folder(survey, inner, folder.fd, name));
		else if (S_ISREG(status.st_mode))
			survey->bytes += (uint64_t)status.st_size;
	}
	return NULL;
}

struct reel_error *reel_disk_use_add(struct reel_disk_use *survey, const char *owner, int folder, const char *prefix)
{
	struct reel_disk_use_folder top = {
		.owner = reel_arena_string(&survey->names, owner, strlen(owner)),
		.prefix = prefix ? reel_arena_string(&survey->names, prefix, strlen(prefix)) : NULL,
	};
	REEL_TRY_ALLOC(top.owner && (top.prefix || !prefix));
	size_t next = survey->folders.count;
	REEL_TRY(queue_folder(survey, top, folder, "."));
	for (; next < survey->folders.count; next++)
		REEL_TRY(read_folder(survey, survey->folders.items[next]));
	return NULL;
}

void reel_disk_use_release(struct reel_disk_use *survey)
{
	REEL_EACH(folder, &survey->folders)
		close(folder->fd);
	reel_vec_release(&survey->folders);
	reel_vec_release(&survey->files);
	reel_arena_release(&survey->names);
}

/* Trimming */

/** One owner's files that are left, oldest first. */
struct owner_files {
	const struct reel_disk_use_file *next, *end;
	uint64_t bytes;
};

static bool is_same_recording(const struct reel_disk_use_file *a, const struct reel_disk_use_file *b)
{
	return a->folder == b->folder && a->stem == b->stem && !memcmp(a->name, b->name, a->stem);
}

static int compare_names(const void *left, const void *right)
{
	const struct reel_disk_use_file *a = left, *b = right;
	return a->folder != b->folder ? REEL_COMPARE(a->folder, b->folder) : strcmp(a->name, b->name);
}

static int compare_ages(const void *left, const void *right)
{
	const struct reel_disk_use_file *a = left, *b = right;
	int owners = strcmp(a->owner, b->owner);
	return owners ? owners : a->time != b->time ? REEL_COMPARE(a->time, b->time) : compare_names(a, b);
}

/** Gives the time of the newest recording. */
static uint64_t sort_files(struct reel_disk_use *survey)
{
	uint64_t newest = 0;
	reel_vec_sort(&survey->files, compare_names);
	REEL_EACH(file, &survey->files) {
		if (file != survey->files.items && is_same_recording(file - 1, file))
			file->time = file[-1].time;
		newest = REEL_MAX(newest, file->time);
	}
	reel_vec_sort(&survey->files, compare_ages);
	return newest;
}

static bool is_last_recording(const struct owner_files *owner)
{
	return is_same_recording(owner->next, owner->end - 1);
}

static bool goes_before(const struct owner_files *a, const struct owner_files *b)
{
	return is_last_recording(a) != is_last_recording(b) ? is_last_recording(b) : a->bytes > b->bytes;
}

static bool remove_oldest(struct reel_disk_use *survey, struct owner_files *owner, const struct reel_observer *observer)
{
	bool has_removed = false;
	for (const struct reel_disk_use_file *first = owner->next;
	     owner->next < owner->end && is_same_recording(first, owner->next); owner->next++) {
		owner->bytes -= owner->next->bytes;
		REEL_AUTO(reel_error) error = reel_folder_remove(owner->next->folder, owner->next->name);
		if (!error) {
			survey->bytes -= owner->next->bytes;
			has_removed = true;
		}
	}
	if (has_removed)
		reel_note(observer, "%s: removed %.*s to keep within the disk budget", owner->next[-1].owner,
			  (int)owner->next[-1].stem, owner->next[-1].name);
	return has_removed;
}

uint64_t reel_disk_use_trim(struct reel_disk_use *survey, uint64_t budget, const struct reel_observer *observer)
{
	if (survey->bytes <= budget)
		return 0;
	uint64_t newest = sort_files(survey), removed = 0;
	REEL_LOCAL_VEC(struct owner_files) by_owner = { 0 };
	REEL_EACH(file, &survey->files) {
		bool is_new = !by_owner.count || strcmp(file[-1].owner, file->owner) != 0;
		if (is_new && !reel_vec_push(&by_owner, (struct owner_files){ .next = file }))
			return 0;
		reel_vec_last(&by_owner)->end = file + 1;
		reel_vec_last(&by_owner)->bytes += file->bytes;
	}
	while (survey->bytes > budget) {
		struct owner_files *chosen = NULL;
		REEL_EACH(owner, &by_owner)
			if (owner->next < owner->end && !(owner->next->time == newest && is_last_recording(owner)) &&
			    (!chosen || goes_before(owner, chosen)))
				chosen = owner;
		if (!chosen)
			break;
		removed += remove_oldest(survey, chosen, observer);
	}
	return removed;
}
