#include "recorder/binaries/keeper_open.h"

#include "recorder/binaries/keeper_state.h"

int reel_keeper_open(struct reel_keeper *keeper, uint32_t pid, const struct reel_mapping *mapping)
{
	const struct reel_image *image = mapping->image;
	struct reel_open_file held = { .fd = -1 };
	if (keeper) {
		pthread_mutex_lock(&keeper->lock);
		bool is_held = reel_open_files_borrow(&keeper->files, &image->identity, &held);
		pthread_mutex_unlock(&keeper->lock);
		if (is_held && reel_open_file_is_intact(&held))
			return held.fd;
		if (is_held)
			reel_auto_close(&held.fd);
	}
	return reel_open_mapped(&(struct reel_mmap_record){ .pid = pid,
							    .start = mapping->start,
							    .length = mapping->end - mapping->start,
							    .identity = image->identity,
							    .path = image->path });
}
