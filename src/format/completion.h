/*
 * The COMPLETION feature: whether the writer of a pipe or a directory finished it, which those forms cannot show by
 * themselves. Also the records that carry it and our other features in a pipe. docs/format.md has the bytes.
 */
#pragma once

#include "format/record.h"

/** One data.N of a directory. */
struct reel_member_file {
	uint32_t number;
	uint64_t size;
};

struct reel_completion {
	bool is_finished;
	uint64_t lost;				   // Samples that the writer had, and could not write.
	REEL_VEC(struct reel_member_file) members; // Of a finished directory.
};

/** Where `lost` lies, from the start of the record that carries the feature in a pipe. */
#define REEL_COMPLETION_LOST_AT 32

/** False if the feature is absent, malformed or of a later version. Release it either way. */
bool reel_completion_decode(const struct reel_meta *meta, struct reel_completion *completion);
void reel_completion_encode(const struct reel_completion *completion, struct reel_buffer *out);
void reel_completion_release(struct reel_completion *completion);

/** All or part of one of our features, in a HEADER_EVENT_TYPE record: a type that every perf passes over. */
struct reel_carried_feature {
	unsigned feature;
	bool continues; // It is appended to the part before it, and does not replace it.
	struct reel_bytes body;
};

/** Appends as many records as the body needs. */
void reel_carried_feature_encode(unsigned feature, struct reel_bytes body, struct reel_buffer *out);
/** `body` is what follows a record's header. False for a record that is not ours. */
bool reel_carried_feature_decode(struct reel_cursor body, struct reel_carried_feature *carried);
/** The most that a body of this size takes as records. */
uint64_t reel_carried_feature_bound(uint64_t size);
