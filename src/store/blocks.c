#include "store/blocks.h"

#include <fcntl.h>
#include <unistd.h>
#include <zstd.h>

#include "os/io.h"
#include "os/parallel.h"

enum {
	BLOCKS_PER_THREAD = 4, // So that starting the threads costs little.
	/* Beyond its input, a piece takes at most a record header, a frame's header and checksum, and zstd's margin. */
	PIECE_OVERHEAD = 128,
	INCOMPRESSIBLE_GROWTH = 256,
	LARGE_WRITE = 128 << 10,
};

_Static_assert(REEL_COMPRESSED_PIECE + REEL_COMPRESSED_PIECE / INCOMPRESSIBLE_GROWTH + PIECE_OVERHEAD <=
		       REEL_MAX_RECORD_SIZE,
	       "a piece must fit one record");

struct reel_waiting_block {
	struct reel_block_file *file; // Borrowed.
	struct reel_index_block block;
	struct reel_buffer plain, stored;
};

struct reel_error *reel_blocks_write(struct reel_blocks *blocks, struct reel_block_file *file, struct reel_bytes bytes)
{
	if (file->reserves && bytes.size >= LARGE_WRITE) // If this fails, the write says why.
		(void)fallocate(file->fd, FALLOC_FL_KEEP_SIZE, (off_t)file->offset, (off_t)bytes.size);
	struct reel_error *error = file->is_stream ?
					   reel_io_write(file->fd, file->name, bytes.data, bytes.size) :
					   reel_io_write_at(file->fd, file->name, file->offset, bytes.data, bytes.size);
	if (error && !file->is_stream && ftruncate(file->fd, (off_t)file->offset))
		return reel_error_remedy(error, "it may end in half a record, which perfreel repair removes");
	REEL_TRY(error);
	file->offset += bytes.size;
	blocks->written += bytes.size;
	return NULL;
}

static struct reel_error *index_block(struct reel_blocks *blocks, const struct reel_index_block *block)
{
	struct reel_time_index *index = &blocks->index;
	if (!index->blocks.count ||
	    reel_vec_last(&index->blocks)->plain_size + block->plain_size > blocks->block_size) {
		REEL_TRY_ALLOC(reel_vec_push(&index->blocks, *block));
		return NULL;
	}
	struct reel_index_block *last = reel_vec_last(&index->blocks);
	last->stored_size += block->stored_size;
	last->plain_size += block->plain_size;
	if (block->first_time && (!last->first_time || block->first_time < last->first_time))
		last->first_time = block->first_time;
	last->last_time = REEL_MAX(last->last_time, block->last_time);
	last->flags |= block->flags;
	last->samples += block->samples;
	return NULL;
}

static struct reel_error *write_block(struct reel_blocks *blocks, struct reel_block_file *file,
				      struct reel_index_block block, struct reel_bytes stored)
{
	REEL_TRY(reel_blocks_write(blocks, file, stored));
	block.stored_size = stored.size;
	blocks->plain_total += block.plain_size;
	return blocks->is_indexed ? index_block(blocks, &block) : NULL;
}

/** perf fails on a compressed record that decodes to nothing, so each holds a flushed piece of the frame. */
static struct reel_error *compress_piece(ZSTD_CCtx *compressor, struct reel_bytes piece, bool is_last, bool swap,
					 struct reel_buffer *stored)
{
	uint8_t *record = reel_buffer_room(stored, REEL_MAX_RECORD_SIZE);
	REEL_TRY_ALLOC(record);
	ZSTD_inBuffer in = { piece.data, piece.size, 0 };
	ZSTD_outBuffer out = { record, REEL_MAX_RECORD_SIZE, REEL_RECORD_HEADER_SIZE };
	size_t left = ZSTD_compressStream2(compressor, &out, &in, is_last ? ZSTD_e_end : ZSTD_e_flush);
	if (left)
		return reel_error_new(REEL_ERR_SYSTEM, "zstd failed: %s; write without -z",
				      ZSTD_isError(left) ? ZSTD_getErrorName(left) : "its output outgrew its bound");
	reel_store32(record, REEL_RECORD_COMPRESSED, swap);
	reel_store16(record + 4, 0, swap);
	reel_store16(record + 6, (uint16_t)out.pos, swap);
	stored->size += out.pos;
	return NULL;
}

static struct reel_error *compress_block(void *context, const struct reel_job *job)
{
	struct reel_blocks *blocks = context;
	struct reel_waiting_block *waiting = &blocks->waiting.items[job->number];
	ZSTD_CCtx **compressor = &blocks->compressors.items[job->thread];
	if (!*compressor)
		REEL_TRY_ALLOC(*compressor = ZSTD_createCCtx());
	ZSTD_CCtx_reset(*compressor, ZSTD_reset_session_only);
	ZSTD_CCtx_setParameter(*compressor, ZSTD_c_compressionLevel, (int)blocks->zstd_level);
	ZSTD_CCtx_setPledgedSrcSize(*compressor, waiting->plain.size); // Keeps the window, and so the memory, small.

	waiting->stored.size = 0;
	for (size_t at = 0; at < waiting->plain.size; at += REEL_COMPRESSED_PIECE) {
		size_t left = waiting->plain.size - at;
		struct reel_bytes piece = { waiting->plain.data + at, REEL_MIN(left, REEL_COMPRESSED_PIECE) };
		REEL_TRY(compress_piece(*compressor, piece, piece.size == left, blocks->swap, &waiting->stored));
	}
	return NULL;
}

struct reel_error *reel_blocks_drain(struct reel_blocks *blocks)
{
	size_t count = blocks->waiting_count;
	if (!count)
		return NULL;
	blocks->waiting_count = 0;
	blocks->waiting_size = 0;
	REEL_TRY_ALLOC(reel_vec_resize(&blocks->compressors, blocks->threads));
	REEL_TRY(reel_parallel_run(blocks->threads, count, compress_block, blocks));
	for (size_t i = 0; i < count; i++) {
		struct reel_waiting_block *waiting = &blocks->waiting.items[i];
		REEL_TRY(write_block(blocks, waiting->file, waiting->block, reel_buffer_bytes(&waiting->stored)));
	}
	return NULL;
}

static struct reel_error *queue_block(struct reel_blocks *blocks, struct reel_block_file *file,
				      struct reel_index_block block)
{
	REEL_TRY_ALLOC(
		reel_vec_resize(&blocks->waiting, blocks->threads > 1 ? blocks->threads * BLOCKS_PER_THREAD : 1));
	struct reel_waiting_block *waiting = &blocks->waiting.items[blocks->waiting_count++];
	struct reel_buffer spare = waiting->plain;
	waiting->file = file;
	waiting->block = block;
	waiting->plain = file->records;
	blocks->waiting_size += block.plain_size;
	file->records = spare;
	file->records.size = 0;
	file->records.swap = blocks->swap;
	return blocks->waiting_count == blocks->waiting.count ? reel_blocks_drain(blocks) : NULL;
}

struct reel_error *reel_blocks_seal(struct reel_blocks *blocks, struct reel_block_file *file)
{
	REEL_TRY(reel_buffer_check(&file->records));
	struct reel_index_block block = file->block;
	struct reel_bytes plain = reel_buffer_bytes(&file->records);
	block.plain_size = plain.size;
	file->block = (struct reel_index_block){ 0 };
	if (!plain.size)
		return NULL;
	if (blocks->zstd_level)
		return queue_block(blocks, file, block);
	file->records.size = 0;
	return write_block(blocks, file, block, plain);
}

uint64_t reel_blocks_bound(const struct reel_blocks *blocks, uint64_t size, uint64_t count)
{
	if (!blocks->zstd_level)
		return size;
	return size + size / INCOMPRESSIBLE_GROWTH + (size / REEL_COMPRESSED_PIECE + count) * PIECE_OVERHEAD;
}

void reel_blocks_release(struct reel_blocks *blocks)
{
	REEL_EACH(waiting, &blocks->waiting) {
		reel_buffer_release(&waiting->plain);
		reel_buffer_release(&waiting->stored);
	}
	REEL_EACH(compressor, &blocks->compressors)
		ZSTD_freeCCtx(*compressor);
	reel_vec_release(&blocks->waiting);
	reel_vec_release(&blocks->compressors);
	reel_time_index_release(&blocks->index);
}
