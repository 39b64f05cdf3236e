/*
 * The one operation behind snapshots, rotated files and cuts: ordered records in, files that resolve alone out.
 * Just before a record, the slicer restates whatever the file has not yet said about the tasks that it names.
 * One thread at a time may use a slicer.
 */
#pragma once

#include "slice/slice_options.h"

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
/** Restates a thread with its maps, although no record names it. Not for a slicer that limits size or time. */
struct reel_error *reel_slicer_describe(struct reel_slicer *slicer, const struct reel_slice_thread *thread);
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
