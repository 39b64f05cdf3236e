/* The COVERAGE feature: which recorder made a file, and what stretch it covers. docs/format.md has the bytes. */
#pragma once

#include "format/record.h"

#define REEL_COVERAGE_VERSION 1

/** Names one run of one recorder. Its snapshots, its rotated files and all cuts of them carry the same. */
struct reel_recorder_id {
	uint8_t bytes[16];
};

enum reel_coverage_flag {
	REEL_COVERAGE_SHORTENED = 1, // A limit on memory or file size kept less than the window asked for.
	REEL_COVERAGE_FILTERED = 2,  // Selectors left out records within the stretch.
	REEL_COVERAGE_GAPS = 4,	     // It joins files that do not touch, or damage cost it records.
};

struct reel_cpu_loss {
	uint32_t cpu; // REEL_NO_ID where the records name none.
	uint64_t count;
};

struct reel_coverage {
	struct reel_recorder_id recorder;
	struct reel_range range; // A size limit can part records of one time, so some may lie at `end` itself.
	uint64_t window;	 // Asked for, in ns; 0 if there was none.
	uint32_t flags;
	REEL_VEC(struct reel_cpu_loss) losses; // Within the stretch; by ascending CPU.
};

/** A random id, for a recorder that starts. */
struct reel_recorder_id reel_recorder_id_new(void);

/** False if the feature is absent, malformed or of a later version; there is nothing to release then. */
bool reel_coverage_decode(const struct reel_meta *meta, struct reel_coverage *coverage);
void reel_coverage_encode(const struct reel_coverage *coverage, struct reel_buffer *out);
/** False when memory runs out. */
bool reel_coverage_add_loss(struct reel_coverage *coverage, uint32_t cpu, uint64_t count);
void reel_coverage_release(struct reel_coverage *coverage);
