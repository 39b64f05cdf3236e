/* OUTPUT itself: the file that is being written, and what was there before it. */
#pragma once

#include "recorder/files/after_save.h"
#include "recorder/shared/sink_context.h"
#include "slice/slice.h"

/** Standard output, a FIFO or a device: it takes one recording in pipe form, and cannot be renamed. */
bool reel_destination_is_stream(const char *path);
/** Creates OUTPUT, private and locked against other recorders. Whatever has that name must be moved away first. */
struct reel_error *reel_destination_create(const char *path, bool is_directory, int *fd);
struct reel_error *reel_destination_open_stream(const char *path, int *fd);
/** Fails if OUTPUT is being recorded to, or is a directory that holds no recording. */
struct reel_error *reel_destination_check(const char *path);
/** Finds out, before anything is recorded, whether OUTPUT can be written. Changes nothing. */
struct reel_error *reel_destination_try(const char *path);
/** After reel_destination_check, renames an earlier OUTPUT to OUTPUT.old, as perf does. */
struct reel_error *reel_destination_set_aside(const char *path);
/** Renames OUTPUT to a timestamp, and names it in the delivery; or leaves the error there. */
void reel_destination_stamp(const struct reel_sink_context *sink_context, struct reel_delivery *delivery);
/** Whether the file system that holds `path` has about `wanted` bytes free. True if it does not say. */
bool reel_destination_has_room(const char *path, uint64_t wanted);
/** Reads an unfinished file, as only that tells its samples, bytes and range. */
struct reel_error *reel_destination_examine(const char *path, struct reel_saved *saved);
/** Refuses a --switch-output size that the headers would fill. They are measured by writing them to memory. */
struct reel_error *reel_destination_check_size_limit(const struct reel_meta *meta,
						     const struct reel_slicer_options *options);
