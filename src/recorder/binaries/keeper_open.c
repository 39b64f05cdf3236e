#include "recorder/binaries/keeper_open.h"

#include <unistd.h>

#include "recorder/binaries/keeper_state.h"

int reel_keeper_open(struct reel_keeper *keeper, uint32_t pid, const struct reel_mapping *mapping)
{
	const struct reel_image *image = mapping->image;
	const struct reel_mmap_record map = { .pid = pid,
					      .start = mapping->start,
					      .length = mapping->end - mapping->start,
					      .identity = image->identity,
					      .path = image->path };
	struct reel_open_file held = { .file.fd = -1 };
	if (!keeper)
		return reel_open_mapped(&map);
	pthread_mutex_lock(&keeper->lock);
	reel_open_files_borrow(&keeper->files, &image->identity, &held);
	pthread_mutex_unlock(&keeper->lock);
	if (held.file.fd >= 0 && !held.is_copy && !held.file.is_remote && !reel_mapped_file_is_intact(&held.file))
		close(reel_take_fd(&held.file.fd));
	if (held.file.fd < 0)
		held.file = reel_mapped_file_open(&keeper->caller, &map);
	return held.file.is_remote ? reel_mapped_file_copy(&keeper->caller, &held.file) : held.file.fd;
}
