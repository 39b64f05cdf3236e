/*
 * The one operation behind snapshots, rotated files and cuts: ordered records in, files that resolve alone out.
 * Just before a record, the slicer restates whatever the file has not yet said about the tasks that it names.
 * One thread at a time may use a slicer.
 */
#pragma once

#include "format/coverage.h"
#include "store/writer.h"
#include "tasks/tasks.h"

/** A finished file. */
struct reel_slice {
	const struct reel_coverage *coverage; // Borrowed.
	struct reel_writer_totals totals;
	uint64_t size;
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

struct reel_slicer_options {
	const struct reel_meta *meta; // Borrowed; as for reel_writer_open. It may change while no file is open.
	struct reel_writer_options writer;
	struct reel_slice_files files;

	/* Task state comes from one of these two. With neither, every record is copied and nothing is restated. */
	struct reel_tasks *present; // Borrowed; as of the first record. The slicer advances it and forgets for it.
	const struct reel_slice_source *sources; // Borrowed; by the `input` of each record's event.
	size_t source_count;

	/** Its range is where the first file starts and, unless that is 0, where the last ends. LOST records give the
	 * losses. */
	struct reel_coverage coverage;
	uint64_t max_size;	// Of each file, with everything in it; 0 for no limit.
	uint64_t interval;	// Files end at whole multiples of this after the start; 0 for never.
	bool keeps_empty;	// A stretch with no records gets a file too.
	bool has_clipped_spans; // To the coverage's range, by the caller.
	bool omits_unsampled;	// A process's task records are left out until another record has named it.
};

struct reel_slicer;

/** Opens no file yet. */
struct reel_error *reel_slicer_new(const struct reel_slicer_options *options, struct reel_slicer **slicer);
/** A file that is still open is closed as unfinished. */
void reel_slicer_free(struct reel_slicer *slicer);
REEL_DEFINE_AUTO(reel_slicer)

/**
 * Takes records in time order; a late one goes into the current file. Counter values are steps (format/counters.h).
 * Task records that are restated or have time 0 only inform the state, which is written when a record needs it.
 * Spans are clipped to the time since the start or the last reel_slicer_cut, before which the caller adds the spans
 * that are open. Where the slicer ends a file by itself, a span stays whole in the file that holds its sample.
 *
 * On an error, the open file is closed as unfinished and the rest of the records are skipped. The slicer stays
 * usable: the next record starts a new file. REEL_ERR_LIMIT means that max_size cannot hold one record and its state.
 */
struct reel_error *reel_slicer_add(struct reel_slicer *slicer, const struct reel_record *records, size_t count);
/** Records in the same stream that are not to be written, such as those before a window. The state follows them. */
struct reel_error *reel_slicer_skip(struct reel_slicer *slicer, const struct reel_record *records, size_t count);

/**
 * For a live recording: all records before `watermark` have come. Ends the files whose interval is over, opens the
 * current one if keeps_empty says so, and flushes it.
 */
struct reel_error *reel_slicer_flush(struct reel_slicer *slicer, uint64_t watermark);
/** Finishes the current file, as covering the time before `end`. The next, if records follow, starts there. */
struct reel_error *reel_slicer_cut(struct reel_slicer *slicer, uint64_t end);

/** The current file's coverage. The caller may change its flags, its window and its start. */
struct reel_coverage *reel_slicer_coverage(struct reel_slicer *slicer);
