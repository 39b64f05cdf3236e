/* A stretch of one ring's records. Once made it never changes, so any number of threads may hold and read it. */
#pragma once

#include <stdatomic.h>
#include <zstd.h>

#include "base/vec.h"
#include "format/record.h"

/** Memory or a file that several chunks lie in. It goes with the last of them. */
struct reel_chunk_home {
	atomic_size_t references;
	int fd; // Owned; -1 for memory.
	void (*destroy)(struct reel_chunk_home *home);
};

/** What a chunk holds, wherever and however that is stored. */
struct reel_chunk_summary {
	uint64_t sequence;		// Settles ties between chunks.
	uint64_t first_time, last_time; // The least and greatest: a ring is only nearly sorted.
	uint64_t lost;			// The sum of its LOST records.
	uint32_t size, records, samples, throttles;
	uint32_t cpu;  // REEL_NO_ID if its records come from several.
	bool is_tasks; // It holds the records that change tasks. Other chunks hold none.
};

struct reel_chunk {
	struct reel_chunk_summary summary;
	const uint8_t *data; // In `home`, or behind this struct. NULL if it lies in home's file, at `offset`.
	uint64_t offset;
	uint32_t stored_size;
	bool is_compressed;
	struct reel_chunk_home *home;	// Counted; or NULL.
	atomic_uint_least64_t *account; // Borrowed; or NULL. Includes the chunk's cost for as long as it lives.
	atomic_size_t references;
};

/** Counted chunks; a vector as in base/vec.h. */
struct reel_chunks {
	struct reel_chunk **items;
	size_t count, capacity;
};

/** A chunk like `model`, with one reference. Without a home, it copies the data. NULL when memory runs out. */
struct reel_chunk *reel_chunk_new(const struct reel_chunk *model);
struct reel_chunk *reel_chunk_hold(struct reel_chunk *chunk);
/** Drops one reference. */
void reel_chunk_free(struct reel_chunk *chunk);
REEL_DEFINE_AUTO(reel_chunk)
void reel_chunk_home_drop(struct reel_chunk_home *home);

/** The bytes that it counts for in a budget. */
static inline uint64_t reel_chunk_cost(const struct reel_chunk *chunk)
{
	return chunk->stored_size + sizeof *chunk;
}

static inline void reel_chunk_summary_add(struct reel_chunk_summary *summary, const struct reel_record *record)
{
	if (!summary->records++ || record->key.time < summary->first_time)
		summary->first_time = record->key.time;
	summary->last_time = REEL_MAX(summary->last_time, record->key.time);
	summary->samples += record->type == REEL_RECORD_SAMPLE;
	summary->size += record->size;
}

/** Adds a reference of the list's own. */
struct reel_error *reel_chunks_add(struct reel_chunks *chunks, struct reel_chunk *chunk);
/** Drops the chunks, and keeps the list's memory. */
void reel_chunks_clear(struct reel_chunks *chunks);
void reel_chunks_release(struct reel_chunks *chunks);

/** Brings chunks back from a file or from compression. One thread each; a zeroed one is ready. */
struct reel_chunk_loader {
	ZSTD_DCtx *decoder; // Owned.
	struct reel_buffer stored;
};

/** Points *records at the chunk's own bytes if they are plain and in memory, and else at a copy in `room`. */
struct reel_error *reel_chunk_load(const struct reel_chunk *chunk, struct reel_chunk_loader *loader,
				   struct reel_buffer *room, struct reel_bytes *records);
void reel_chunk_loader_release(struct reel_chunk_loader *loader);
/** Frames the first of `records`, and steps over it. False at the end, or at a damaged record, which is left. */
bool reel_records_next(const struct reel_meta *meta, struct reel_bytes *records, struct reel_record *record);
