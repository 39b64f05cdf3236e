#include "slice/slice_maps.h"

#include "tasks/restate.h"

/** Two recorders may name one file differently: by build id, by inode, or by path alone. */
static bool says_as_much(const struct reel_file_identity *shown, const struct reel_file_identity *wanted)
{
	if (wanted->build_id.size)
		return reel_build_id_matches(&shown->build_id, &wanted->build_id);
	return !wanted->inode || shown->build_id.size ||
	       (shown->inode == wanted->inode && shown->major == wanted->major && shown->minor == wanted->minor);
}

bool reel_maps_show(const struct reel_maps *maps, const struct reel_mapping *mapping)
{
	const struct reel_mapping *shown = reel_maps_find(maps, mapping->start);
	return shown && shown->end >= mapping->end &&
	       shown->offset - shown->start == mapping->offset - mapping->start &&
	       !((shown->misc ^ mapping->misc) & REEL_MISC_MMAP_DATA) && shown->image->kind == mapping->image->kind &&
	       says_as_much(&shown->image->identity, &mapping->image->identity) &&
	       !strcmp(shown->image->path, mapping->image->path);
}

bool reel_maps_exceed(const struct reel_maps *maps, const struct reel_maps *other)
{
	REEL_EACH_MAPPING(mapping, maps) {
		for (uint64_t address = mapping->start; address < mapping->end;) {
			const struct reel_mapping *cover = reel_maps_find(other, address);
			if (!cover)
				return true;
			address = cover->end;
		}
	}
	return false;
}
