#include "daemon/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/buffer.h"
#include "os/folder.h"
#include "os/path.h"
#include "recorder/files/retention.h"

enum { MAX_DEPTH = 4 };

struct reel_disk_use_file {
	const char *owner, *name; // In the survey's names.
	int folder;		  // Borrowed.
	size_t stem;		  // The length of the name up to the end of its timestamp.
	uint64_t bytes;
	uint64_t time; // When its recording was written. Names are in local time, which can go back.
};

/* Surveying */

/** Whether it is a file or a folder of this user that has not been counted. If memory runs out, it is left out. */
static bool is_new(struct reel_disk_use *survey, const struct stat *status)
{
	uint64_t key = reel_hash_word(status->st_dev) ^ status->st_ino;
	return (S_ISREG(status->st_mode) || S_ISDIR(status->st_mode)) && status->st_uid == geteuid() &&
	       !reel_table_find(&survey->counted, key) && reel_table_put(&survey->counted, key);
}

struct reel_error *reel_disk_use_add_output(struct reel_disk_use *survey, const char *owner, int folder,
					    const char *base)
{
	struct reel_disk_use_file file = { .owner = reel_arena_string(&survey->names, owner, strlen(owner)) };
	REEL_TRY_ALLOC(file.owner && reel_vec_reserve(&survey->folders, survey->folders.count + 1));
	file.folder = fcntl(folder, F_DUPFD_CLOEXEC, 0);
	if (file.folder < 0)
		return reel_error_system(errno, "cannot open the folder of %s", owner);
	survey->folders.items[survey->folders.count++] = file.folder;
	REEL_LOCAL(reel_folder) listing = reel_folder_open(folder, ".", 0);
	struct stat status;
	for (const char *name; (name = reel_folder_next(&listing, &status));) {
		file.stem = reel_retention_stem(name, base);
		if ((!file.stem && (!base || strcmp(name, base) != 0)) || !is_new(survey, &status))
			continue;
		file.bytes = reel_folder_size(folder, name, &status);
		file.time = REEL_SECONDS((uint64_t)status.st_mtim.tv_sec) + (uint64_t)status.st_mtim.tv_nsec;
		survey->bytes += file.bytes;
		if (file.stem)
			REEL_TRY_ALLOC((file.name = reel_arena_string(&survey->names, name, strlen(name))) &&
				       reel_vec_push(&survey->files, file));
	}
	return NULL;
}

void reel_disk_use_add_folder(struct reel_disk_use *survey, int parent, const char *path)
{
	struct reel_folder open[MAX_DEPTH] = { reel_folder_open(parent, path, O_NOFOLLOW) };
	for (size_t depth = 1; depth;) {
		struct stat status;
		const char *name = reel_folder_next(&open[depth - 1], &status);
		if (!name) {
			reel_folder_release(&open[--depth]);
		} else if (!is_new(survey, &status)) {
			continue;
		} else if (S_ISREG(status.st_mode)) {
			survey->bytes += (uint64_t)status.st_size;
		} else if (depth < MAX_DEPTH) {
			open[depth] = reel_folder_open(open[depth - 1].fd, name, O_NOFOLLOW);
			depth++;
		}
	}
}

void reel_disk_use_release(struct reel_disk_use *survey)
{
	REEL_EACH(folder, &survey->folders)
		close(*folder);
	reel_table_release(&survey->counted);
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

static void sort_files(struct reel_disk_use *survey)
{
	reel_vec_sort(&survey->files, compare_names);
	REEL_EACH(file, &survey->files)
		if (file != survey->files.items && is_same_recording(file - 1, file))
			file->time = file[-1].time;
	reel_vec_sort(&survey->files, compare_ages);
}

/** This reads a header, so it is asked only about the files that are next to go, and about each owner's newest. */
static bool may_delete(const struct reel_disk_use_file *file)
{
	REEL_LOCAL(reel_buffer) path = { 0 };
	reel_buffer_printf(&path, "%s/%s", reel_path_of_fd(file->folder).text, file->name);
	return reel_retention_may_delete(reel_buffer_string(&path));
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
	const struct reel_disk_use_file *first = owner->next;
	for (; owner->next < owner->end && is_same_recording(first, owner->next); owner->next++) {
		owner->bytes -= owner->next->bytes;
		if (!may_delete(owner->next))
			continue;
		REEL_AUTO(reel_error) error = reel_folder_remove(owner->next->folder, owner->next->name);
		survey->bytes -= error ? 0 : owner->next->bytes;
		has_removed |= !error;
	}
	if (has_removed)
		reel_note(observer, "%s: removed %.*s to keep within the disk budget", first->owner, (int)first->stem,
			  first->name);
	return has_removed;
}

uint64_t reel_disk_use_trim(struct reel_disk_use *survey, uint64_t budget, const struct reel_observer *observer)
{
	if (survey->bytes <= budget)
		return 0;
	sort_files(survey);
	REEL_LOCAL_VEC(struct owner_files) owners = { 0 };
	REEL_EACH(file, &survey->files) {
		bool is_first = !owners.count || strcmp(file[-1].owner, file->owner) != 0;
		if (is_first && !reel_vec_push(&owners, (struct owner_files){ .next = file }))
			return 0;
		reel_vec_last(&owners)->end = file + 1;
		reel_vec_last(&owners)->bytes += file->bytes;
	}
	// A file of somebody else, or one that a hook may yet delete, must not pass for the newest recording.
	uint64_t newest = 0, removed = 0;
	REEL_EACH(owner, &owners) {
		while (owner->end > owner->next && !may_delete(owner->end - 1))
			owner->end--;
		newest = REEL_MAX(newest, owner->end > owner->next ? owner->end[-1].time : 0);
	}
	while (survey->bytes > budget) {
		struct owner_files *chosen = NULL;
		REEL_EACH(owner, &owners)
			if (owner->next < owner->end && !(owner->next->time == newest && is_last_recording(owner)) &&
			    (!chosen || goes_before(owner, chosen)))
				chosen = owner;
		if (!chosen)
			break;
		removed += remove_oldest(survey, chosen, observer);
	}
	return removed;
}
