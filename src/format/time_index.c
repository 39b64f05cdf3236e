#include "format/time_index.h"

#include <xxhash.h>

/* Entries carry their size, so that a later version can lengthen them without shutting this one out. */
enum { ENTRY_SIZE = 40 };

bool reel_time_index_decode(const struct reel_meta *meta, uint64_t data_size, struct reel_time_index *index)
{
	struct reel_bytes body = meta->features[REEL_FEATURE_TIME_INDEX];
	struct reel_cursor cursor = reel_cursor_make(body.data, body.size, meta->swap);
	uint32_t version = reel_cursor_u32(&cursor), entry_size = reel_cursor_u32(&cursor);
	index->first_sample_time = reel_cursor_u64(&cursor);
	index->last_sample_time = reel_cursor_u64(&cursor);
	uint64_t count = reel_cursor_u64(&cursor), left = data_size;
	if (cursor.failed || version != REEL_TIME_INDEX_VERSION || entry_size < ENTRY_SIZE ||
	    count > cursor.left / entry_size || !reel_vec_resize(&index->blocks, count))
		return false;
	REEL_EACH(block, &index->blocks) {
		block->stored_size = reel_cursor_u64(&cursor);
		block->plain_size = reel_cursor_u64(&cursor);
		block->first_time = reel_cursor_u64(&cursor);
		block->last_time = reel_cursor_u64(&cursor);
		block->flags = reel_cursor_u32(&cursor);
		block->samples = reel_cursor_u32(&cursor);
		reel_cursor_bytes(&cursor, entry_size - ENTRY_SIZE);
		if (block->stored_size > left || block->first_time > block->last_time)
			return false;
		left -= block->stored_size;
	}
	uint64_t checksum = XXH3_64bits(body.data, body.size - cursor.left);
	return !left && (cursor.left < sizeof checksum || reel_cursor_u64(&cursor) == checksum);
}

void reel_time_index_encode(const struct reel_time_index *index, struct reel_buffer *out)
{
	size_t start = out->size;
	reel_buffer_u32(out, REEL_TIME_INDEX_VERSION);
	reel_buffer_u32(out, ENTRY_SIZE);
	reel_buffer_u64(out, index->first_sample_time);
	reel_buffer_u64(out, index->last_sample_time);
	reel_buffer_u64(out, index->blocks.count);
	REEL_EACH(block, &index->blocks) {
		reel_buffer_u64(out, block->stored_size);
		reel_buffer_u64(out, block->plain_size);
		reel_buffer_u64(out, block->first_time);
		reel_buffer_u64(out, block->last_time);
		reel_buffer_u32(out, block->flags);
		reel_buffer_u32(out, block->samples);
	}
	if (!out->failed)
		reel_buffer_u64(out, XXH3_64bits(out->data + start, out->size - start));
}

void reel_time_index_release(struct reel_time_index *index)
{
	reel_vec_release(&index->blocks);
}
