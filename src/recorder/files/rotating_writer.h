/*
 * Writes the stream into OUTPUT, one file after another, and outlasts a full or failing disk. One thread at a time uses
 * it, and waits for the disk in every call.
 */
#pragma once

#include "recorder/files/after_save.h"
#include "recorder/shared/sink_context.h"

struct reel_rotating_writer;

/**
 * The first file starts at `start`. It is created by the first write, so an earlier OUTPUT stays as it is if recording
 * never begins. `state` describes the tasks before the first chunk.
 */
struct reel_error *reel_rotating_writer_new(const struct reel_sink_context *sink_context, struct reel_bytes state,
					    uint64_t start, struct reel_rotating_writer **out);
void reel_rotating_writer_free(struct reel_rotating_writer *writer);

/** Takes the chunks out of the list, and writes all records before `watermark`. Fails only if the run must end. */
struct reel_error *reel_rotating_writer_write(struct reel_rotating_writer *writer, struct reel_chunks *chunks,
					      uint64_t watermark);
/**
 * Everything from the last watermark until `time` was dropped, as `drops` counts, but for the chunks in `kept`, which
 * this takes out of the list. `state` is that of `time`.
 */
struct reel_error *reel_rotating_writer_bridge(struct reel_rotating_writer *writer, uint64_t time,
					       struct reel_bytes state, const struct reel_coverage *drops,
					       struct reel_chunks *kept);
/** Completes the file at the last watermark, and sends the delivery. */
void reel_rotating_writer_cut(struct reel_rotating_writer *writer, struct reel_delivery *delivery);
