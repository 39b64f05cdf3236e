/* For a rewrite: names its files, and describes the stretch that they cover. */
#pragma once

#include "rewrite/rewrite_options.h"
#include "store/output.h"

struct reel_rewrite_files {
	const struct reel_rewrite_options *options; // Borrowed.
	const struct reel_recording *recording;	    // Borrowed.
	struct reel_output *output;		    // Owned; the one that is open, or is next.
	unsigned count;				    // Finished.
};

/** Creates the first output, so that a bad name fails before the work, and so that its form is known. */
struct reel_error *reel_rewrite_files_start(struct reel_rewrite_files *files);
struct reel_slice_files reel_rewrite_files_for_slicer(struct reel_rewrite_files *files);
/** Notes what the user may not expect: no file at all, or further ones from an earlier split. */
struct reel_error *reel_rewrite_files_finish(const struct reel_rewrite_files *files);
void reel_rewrite_files_release(struct reel_rewrite_files *files);

/** Of all that the query selects. It has no losses. */
struct reel_error *reel_rewrite_coverage(struct reel_query *query, struct reel_coverage *coverage);
