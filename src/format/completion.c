#include "format/completion.h"

#define CARRIER_MAGIC UINT64_C(0x6c65657266726570) // "perfreel" when stored little-endian.

enum {
	VERSION = 1,
	FLAG_FINISHED = 1,
	MEMBER_SIZE = 12,
	LARGEST_PART = 64000,
	LEAST_CARRIER = 80, // The size of perf's own record of this type.
};

bool reel_completion_decode(const struct reel_meta *meta, struct reel_completion *completion)
{
	struct reel_bytes body = meta->features[REEL_FEATURE_COMPLETION];
	struct reel_cursor cursor = reel_cursor_make(body.data, body.size, meta->swap);
	if (reel_cursor_u32(&cursor) != VERSION)
		return false;
	completion->is_finished = reel_cursor_u32(&cursor) & FLAG_FINISHED;
	completion->lost = reel_cursor_u64(&cursor);
	uint32_t count = reel_cursor_u32(&cursor);
	if (cursor.failed || count > cursor.left / MEMBER_SIZE || !reel_vec_resize(&completion->members, count))
		return false;
	REEL_EACH(member, &completion->members) {
		member->number = reel_cursor_u32(&cursor);
		member->size = reel_cursor_u64(&cursor);
	}
	return true;
}

void reel_completion_encode(const struct reel_completion *completion, struct reel_buffer *out)
{
	reel_buffer_u32(out, VERSION);
	reel_buffer_u32(out, completion->is_finished ? FLAG_FINISHED : 0);
	reel_buffer_u64(out, completion->lost);
	reel_buffer_u32(out, (uint32_t)completion->members.count);
	REEL_EACH(member, &completion->members) {
		reel_buffer_u32(out, member->number);
		reel_buffer_u64(out, member->size);
	}
}

void reel_completion_release(struct reel_completion *completion)
{
	reel_vec_release(&completion->members);
}

void reel_carried_feature_encode(unsigned feature, struct reel_bytes body, struct reel_buffer *out)
{
	for (size_t at = 0; at < body.size; at += LARGEST_PART) {
		size_t size = REEL_MIN(body.size - at, LARGEST_PART);
		size_t begin = reel_record_begin(out, REEL_RECORD_HEADER_EVENT_TYPE, 0);
		reel_buffer_u64(out, CARRIER_MAGIC);
		reel_buffer_u16(out, (uint16_t)feature);
		reel_buffer_u16(out, at > 0);
		reel_buffer_u32(out, (uint32_t)size);
		reel_buffer_add(out, body.data + at, size);
		reel_buffer_fill(out, 0, reel_sub_saturating(LEAST_CARRIER, out->size - begin));
		reel_record_end(out, begin, NULL, NULL);
	}
}

bool reel_carried_feature_decode(struct reel_cursor body, struct reel_carried_feature *carried)
{
	bool is_ours = reel_cursor_u64(&body) == CARRIER_MAGIC;
	carried->feature = reel_cursor_u16(&body);
	carried->continues = reel_cursor_u16(&body);
	carried->body = reel_cursor_bytes(&body, reel_cursor_u32(&body));
	return is_ours && !body.failed && carried->feature >= REEL_FEATURE_TIME_INDEX &&
	       carried->feature < REEL_FEATURE_END;
}

uint64_t reel_carried_feature_bound(uint64_t size)
{
	return size + (size / LARGEST_PART + 1) * LEAST_CARRIER;
}
