/* For the slicer: the build ids of what one file maps. */
#pragma once

#include "base/intern.h"
#include "slice/slice_options.h"

struct reel_builds {
	struct reel_intern paths;			      // That some source has a build id for.
	REEL_VEC(struct reel_known_build) known;	      // By the path's number.
	struct reel_table by_source;			      // Path number and source, to an index into `entries`.
	REEL_VEC(struct reel_build_id_entry) entries, kernel; // All, and those that are not for user space.
	bool has_conflicts;				      // Two sources have different builds at one path.

	struct reel_intern listed;		      // The paths that the current file lists.
	REEL_VEC(struct reel_build_id_entry) pending; // For it to list next. Their paths are owned by `listed`.
	uint64_t pending_size;			      // No less than they will take.
};

/** Learns a source's build ids. */
struct reel_error *reel_builds_add_source(struct reel_builds *builds, uint32_t source,
					  const struct reel_slice_source *from);
/** Forgets what was listed. What the sources know about the kernel and its modules becomes pending. */
struct reel_error *reel_builds_start_file(struct reel_builds *builds);
/** Makes the image's build id pending, if one is known and its path is not yet listed. */
struct reel_error *reel_builds_use(struct reel_builds *builds, uint32_t source, const struct reel_image *image,
				   const struct reel_slice_files *files);
/** The source's build id for a path on which sources disagree, so that each map record must carry it; or NULL. */
const struct reel_build_id *reel_builds_disputed(const struct reel_builds *builds, uint32_t source, const char *path);
struct reel_error *reel_builds_write(struct reel_builds *builds, struct reel_writer *writer);
void reel_builds_release(struct reel_builds *builds);
