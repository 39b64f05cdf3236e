/* The frames that a spool's files are made of. docs/spool.md has the bytes. */
#pragma once

#include "format/coverage.h"
#include "order/chunk.h"

#define REEL_SPOOL_META "spool.meta"
#define REEL_SPOOL_STATE "spool.state"
#define REEL_SPOOL_SEGMENT "spool.segment."
#define REEL_SPOOL_EDGE(slot) ((slot) % 2 ? "spool.edge.1" : "spool.edge.0")
#define REEL_SPOOL_VERSION 1
#define REEL_SPOOL_FRAME_SIZE 88

/** These numbers are stored. */
enum reel_spool_kind {
	REEL_SPOOL_CHUNK = 1,
	REEL_SPOOL_MARK,	 // The chunks so far hold all of `range`.
	REEL_SPOOL_TASK_STATE,	 // The tasks before chunk `number`. All chunks from range.start on follow.
	REEL_SPOOL_EDGE_RECORDS, // What a snapshot of `range` has beside its chunks, such as the open spans.
};

enum reel_spool_flag {
	REEL_SPOOL_COMPRESSED = 1,
	REEL_SPOOL_TASKS = 2,
	REEL_SPOOL_SHORTENED = 4,
};

struct reel_spool_frame {
	uint32_t kind, flags;
	uint64_t number;	 // In the window. In a mark, that of the next chunk.
	struct reel_range range; // For a chunk, its first and last time.
	uint64_t sequence;	 // In a state, the window that was asked for.
	uint64_t plain_size, stored_size;
	struct reel_recorder_id recorder;
	uint64_t checksum;
};

/** Appends the frame's header, with the size and checksum of `payload`, which is to follow it. */
void reel_spool_frame_encode(const struct reel_spool_frame *frame, struct reel_bytes payload, struct reel_buffer *out);
/**
 * Reads the frame at `offset` of a file of `size` bytes, with its payload. Fails with REEL_ERR_CORRUPT if it is cut
 * short or damaged.
 */
struct reel_error *reel_spool_frame_read(int fd, const char *name, uint64_t offset, uint64_t size,
					 struct reel_spool_frame *frame, struct reel_buffer *payload);
/** The number in a segment's name. False for any other name. */
bool reel_spool_segment_number(const char *name, uint64_t *number);
