/* What a slicer is given: where its files go, where task state comes from, and when a file ends. */
#pragma once

#include "format/coverage.h"
#include "store/writer.h"
#include "tasks/usage.h"

/** A finished file. */
struct reel_slice {
	const struct reel_coverage *coverage; // Borrowed.
	struct reel_writer_totals totals;
	uint64_t size;
	struct reel_usage *usage; // Borrowed, and may be taken. It is known if the options say `finds_usage`.
};

/** The caller names the files. One is open at a time. */
struct reel_slice_files {
	/** Gives what reel_writer_open takes. Both last until `close`. */
	struct reel_error *(*open)(void *context, int *fd, const char **name);
	/** `slice` is NULL if the file could not be finished; the result is then ignored. */
	struct reel_error *(*close)(void *context, const struct reel_slice *slice);
	/** Optional: the build id of an image for which neither its record nor the meta has one. */
	bool (*identify)(void *context, const struct reel_image *image, struct reel_build_id *id);
	void *context;
};

/** The timeline of one input, in HISTORY mode. */
struct reel_slice_source {
	const struct reel_tasks *tasks; // Borrowed.
	const struct reel_meta *meta;	// Borrowed; for its build ids.
	uint32_t pid_offset;		// The records' pids and tids above 0 are this much higher than the timeline's.
	bool ignores_kernel;		// Its kernel is not the one that the output describes.
};

/** A thread to restate. */
struct reel_slice_thread {
	uint32_t input, tid;
	uint64_t time;			  // Of the restated records.
	struct reel_key truth;		  // The moment whose state they give.
	const struct reel_record *sample; // Borrowed; one whose addresses must resolve, or NULL.
};

struct reel_slicer_options {
	const struct reel_meta *meta; // Borrowed; as for reel_writer_open. It may change while no file is open.
	struct reel_writer_options writer;
	struct reel_slice_files files;

	/* Task state comes from one of these two. With neither, every record is copied and nothing is restated. */
	struct reel_tasks *present; // Borrowed; as of the first record. The slicer advances it and forgets for it.
	const struct reel_slice_source *sources; // Borrowed; by the `input` of each record's event.
	size_t source_count;

	/** From the start of the first file to the end of the last, which is 0 if not known. Losses are ignored. */
	struct reel_coverage coverage;
	uint64_t max_size;	// Of each file, with everything in it; 0 for no limit.
	uint64_t interval;	// Files end at whole multiples of this after the start; 0 for never.
	bool keeps_empty;	// A stretch with no records gets a file too.
	bool has_clipped_spans; // To the coverage's range, by the caller.
	bool finds_usage;	// Of each file. It needs `present`.
	bool omits_unsampled;	// A process's task records are left out until another record has named it.
};
