/* Copies single records into chunks, the task records apart from the rest. */
#pragma once

#include "recorder/shared/chunk_pool.h"

/** Zero it, and set writer.pool. */
struct reel_packer {
	struct reel_chunk_writer writer;
	uint8_t *room; // In the pool block; NULL between chunks.
	size_t room_size;
	struct reel_chunk_summary others, tasks;
	struct reel_buffer task_bytes;
	struct reel_chunks made; // For the caller to take, and to give their sequence numbers.
};

struct reel_error *reel_packer_add(struct reel_packer *packer, const struct reel_record *record);
/** Ends the chunks that are under way. */
struct reel_error *reel_packer_flush(struct reel_packer *packer);
/** Adds a run of whole records and flushes. Times outside `range` are moved into it. */
struct reel_error *reel_packer_add_bytes(struct reel_packer *packer, const struct reel_meta *meta,
					 struct reel_bytes records, struct reel_range range);
void reel_packer_release(struct reel_packer *packer);
