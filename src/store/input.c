#include "store/input.h"

#include <unistd.h>

#include "store/source.h"

void reel_input_add_damage(struct reel_input *input, struct reel_damage damage)
{
	struct reel_damage *last = input->damage.count ? reel_vec_last(&input->damage) : NULL;
	input->damaged_bytes += damage.size;
	if (input->damage.count && last->file == damage.file && last->size &&
	    last->offset + last->size == damage.offset && damage.size) {
		last->size += damage.size;
		return;
	}
	input->damage_count++;
	if (input->damage.count < REEL_MAX_DAMAGE_LISTED)
		(void)reel_vec_push(&input->damage, damage); // It is counted, even if it cannot be listed.
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool reel_input_includes(const struct reel_input *input, const char *path)
{
	struct stat target, folder;
	if ((strcmp(path, "-") == 0 ? fstat(STDOUT_FILENO, &target) : stat(path, &target)) != 0)
		return false;
	REEL_EACH(file, &input->source->files) {
		if (S_ISREG(target.st_mode) && is_same_file(&file->status, &target))
			return true;
		// Replacing a folder removes the files in it.
		REEL_AUTO_FREE char *parent = S_ISDIR(target.st_mode) ? realpath(file->path, NULL) : NULL;
		if (parent) {
			strrchr(parent, '/')[1] = '\0';
			if (stat(parent, &folder) == 0 && is_same_file(&folder, &target))
				return true;
		}
	}
	return false;
}
