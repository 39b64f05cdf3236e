/* The records that describe a recording from within: a pipe's attrs and features, and their like in other files. */
#pragma once

#include "format/record.h"
#include "store/input.h"
#include "store/tape.h"

/** Whether a writer makes records of this type anew from the meta, so that they are not part of the stream. */
static inline bool reel_record_describes(uint32_t type)
{
	return (type >= REEL_RECORD_HEADER_ATTR && type <= REEL_RECORD_HEADER_BUILD_ID) ||
	       type == REEL_RECORD_HEADER_FEATURE;
}

/** Applies one record, given with any payload, to the input's meta. One that is malformed is noted as damage. */
struct reel_error *reel_describe_record(struct reel_input *input, struct reel_bytes record, uint64_t offset);
/** Applies the records that are ahead of the first sample, without consuming them, and notices compression. */
struct reel_error *reel_describe_start(struct reel_input *input, struct reel_tape *tape);
/** reel_meta_set_feature, where a malformed feature is damage rather than an error. */
struct reel_error *reel_describe_feature(struct reel_input *input, unsigned feature, struct reel_bytes body,
					 uint64_t offset);
/** Takes event names from simpleperf's own feature, and refuses events whose samples cannot be decoded. */
struct reel_error *reel_describe_finish(struct reel_input *input);
