#include "support/written.h"

#include <sys/stat.h>
#include <zstd.h>

#include "os/io.h"

enum { HEADER_SIZE_AT = 8, DATA_AT = 40, BITMAP_AT = 72, MOST_PER_RECORD = 1 << 17 };

static void decompress(ZSTD_DCtx *decoder, struct reel_bytes body, struct reel_buffer *plain)
{
	ZSTD_inBuffer in = { body.data, body.size, 0 };
	ZSTD_outBuffer out = { reel_buffer_room(plain, MOST_PER_RECORD), MOST_PER_RECORD, 0 };
	require(!ZSTD_isError(ZSTD_decompressStream(decoder, &out, &in)));
	require(in.pos == in.size && out.pos > 0); // As perf demands.
	plain->size += out.pos;
}

static void unpack(struct reel_written *written, bool swap)
{
	ZSTD_DCtx *decoder = ZSTD_createDCtx();
	struct reel_cursor cursor =
		reel_cursor_make(written->file.data + written->data_offset, written->data_size, swap);
	while (cursor.left) {
		const uint8_t *start = cursor.at;
		uint32_t type = reel_cursor_u32(&cursor);
		reel_cursor_u16(&cursor);
		struct reel_bytes body = reel_cursor_bytes(&cursor, reel_cursor_u16(&cursor) - REEL_RECORD_HEADER_SIZE);
		require(!cursor.failed);
		if (type == REEL_RECORD_COMPRESSED)
			decompress(decoder, body, &written->plain);
		else if (type != REEL_RECORD_HEADER_ATTR && type != REEL_RECORD_HEADER_EVENT_TYPE &&
			 type != REEL_RECORD_HEADER_FEATURE)
			reel_buffer_add(&written->plain, start, REEL_RECORD_HEADER_SIZE + body.size);
	}
	ZSTD_freeDCtx(decoder);
}

struct reel_written reel_written_load(int fd, const struct reel_meta *meta)
{
	struct reel_written written = { 0 };
	struct stat status;
	require(!fstat(fd, &status) && status.st_size >= REEL_FILE_HEADER_SIZE);
	reel_buffer_fill(&written.file, 0, (size_t)status.st_size);
	assert_ok(reel_io_read_at(fd, "the output", 0, written.file.data, written.file.size));
	const uint8_t *file = written.file.data;
	require(reel_load64(file, meta->swap) == REEL_MAGIC);
	bool is_pipe = reel_load64(file + HEADER_SIZE_AT, meta->swap) == REEL_PIPE_HEADER_SIZE;
	written.data_offset = is_pipe ? REEL_PIPE_HEADER_SIZE : reel_load64(file + DATA_AT, meta->swap);
	written.data_size =
		is_pipe ? written.file.size - written.data_offset : reel_load64(file + DATA_AT + 8, meta->swap);
	require(written.data_offset + written.data_size <= written.file.size);
	unpack(&written, meta->swap);

	struct reel_record record;
	for (size_t at = 0; at < written.plain.size; at += record.size) {
		require(reel_record_frame(meta, written.plain.data + at, written.plain.size - at, &record) ==
			REEL_FRAME_OK);
		record.key.position = at + 1;
		if (record.type == REEL_RECORD_FINISHED_ROUND)
			written.rounds++;
		else
			require(reel_vec_push(&written.records, record));
	}
	return written;
}

static bool has_feature(const struct reel_written *written, unsigned feature, bool swap)
{
	return reel_load64(written->file.data + BITMAP_AT + feature / 64 * sizeof(uint64_t), swap) >> feature % 64 & 1;
}

bool reel_written_feature(const struct reel_written *written, unsigned feature, struct reel_meta *meta)
{
	if (!has_feature(written, feature, meta->swap))
		return false;
	const uint8_t *entry = written->file.data + written->data_offset + written->data_size;
	for (unsigned lower = 0; lower < feature; lower++)
		entry += has_feature(written, lower, meta->swap) ? 2 * sizeof(uint64_t) : 0;
	uint64_t offset = reel_load64(entry, meta->swap), size = reel_load64(entry + 8, meta->swap);
	require(offset + size <= written->file.size);
	assert_ok(reel_meta_set_feature(meta, feature, (struct reel_bytes){ written->file.data + offset, size }));
	return true;
}

void reel_written_release(struct reel_written *written)
{
	reel_buffer_release(&written->file);
	reel_buffer_release(&written->plain);
	reel_vec_release(&written->records);
}
